"""Pickles name no inner module, and users' subclasses pickle as they would in plain Python."""

import copy
import io
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from generators import SEA, Bookings
from streamrules import IDRA, pickling, read
from tests.formats import record, record_objects

ROOT = Path(__file__).parents[1]
PACKAGES = ("streamrules", "generators", "evaluators")
STORED = {**record.kept(), **record_objects.kept()}


def test_every_pickled_class_is_where_the_table_says():
    for names in pickling.HOMES.values():
        for name in names.split():
            assert pickling.class_named(name).__name__ == name


class NameRecorder(pickle.Unpickler):
    def __init__(self, content):
        super().__init__(io.BytesIO(content))
        self.names = set()

    def find_class(self, module, name):
        if module.split(".")[0] in PACKAGES:
            self.names.add(f"{module}.{name}")
        return super().find_class(module, name)


@pytest.mark.parametrize("name", [name for name in STORED if not name.endswith(("-new", "-young"))])
def test_a_new_pickle_names_no_inner_module(name):
    make, use = STORED[name]
    use(item := make())  # Use fills caches, which might be pickled too.
    recorder = NameRecorder(pickle.dumps(item))
    assert type(recorder.load()) is type(item)
    assert recorder.names == {"streamrules.unpickle"}


def test_a_pickle_of_a_later_release_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(pickling, "VERSION", pickling.VERSION + 1)
        content = pickle.dumps(IDRA().rules())
    with pytest.raises(ValueError, match="from a newer streamrules"):
        pickle.loads(content)


def test_a_pickle_with_an_earlier_stamp_is_repaired(monkeypatch):
    stream = Bookings(length=5, seed=1)
    del stream.guests
    content = pickle.dumps(stream)
    monkeypatch.setattr(pickling, "VERSION", pickling.VERSION + 1)
    assert pickle.loads(content).guests is None


def test_migrations_are_loaded_only_for_an_old_file(tmp_path):
    program = f"""
import pickle, sys, streamrules
model = streamrules.IDRA()
model.save({str(tmp_path / "new.model")!r})
pickle.loads(pickle.dumps([streamrules.load({str(tmp_path / "new.model")!r}), model.rules()]))
print("streamrules.migrations" in sys.modules)
streamrules.load({str(ROOT / "tests/formats/1/idra.model")!r})
print("streamrules.migrations" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.split() == ["False", "True"]


def test_a_module_that_never_existed_is_not_served():
    with pytest.raises(ModuleNotFoundError):
        __import__("streamrules.core.nothing")


class Reconnecting:
    def __setstate__(self, state):
        vars(self).update(state, tag="set")


class WithMixin(SEA, Reconnecting):
    pass


class WithSetter(Reconnecting, SEA):
    pass


class WithSlots(SEA):
    __slots__ = ("tag",)

    def __init__(self):
        super().__init__()
        self.tag = "set"


class Study(SEA):
    """It has the name of a class of ours whose old pickles need a repair."""

    def __setstate__(self, state):
        super().__setstate__(state | {"tag": "set"})


COPIES = [copy.copy, copy.deepcopy, lambda item: pickle.loads(pickle.dumps(item))]


@pytest.mark.parametrize("copied", COPIES)
@pytest.mark.parametrize("kind", [WithMixin, WithSetter, WithSlots, Study])
def test_a_subclass_is_restored_by_its_own_rules(kind, copied):
    stream = kind()
    assert copied(stream).tag == "set"
    assert list(copied(stream).take(3)) == list(stream.take(3))


@pytest.mark.parametrize("copied", COPIES)
def test_the_stream_of_a_file_keeps_its_options_and_what_was_set_on_it(file, copied):
    stream = read(file("a;b;y\n1,5;2;p\n2,5;3;q\n"), decimal=",", drop=["b"])
    stream.note, stream.drifts = "mine", (1,)
    again = copied(copied(stream))
    assert (again.note, again.drifts) == ("mine", (1,))
    assert list(again) == [({"a": 1.5}, "p"), ({"a": 2.5}, "q")]
