"""Rules of the source's shape that no linter checks."""

import ast
import collections
import io
import pickle
import pkgutil
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from streamrules import IDRA, pickling
from tests.formats import record, record_objects

ROOT = Path(__file__).parents[2]
PACKAGES = ("streamrules", "generators", "evaluators")
MODULES = {
    str(path.relative_to(ROOT)): ast.parse(path.read_text(encoding="utf-8"))
    for package in PACKAGES
    for path in (ROOT / package).rglob("*.py")
}
STORED = {**record.kept(), **record_objects.kept()}


def test_no_two_classes_share_a_name():
    homes = collections.defaultdict(list)
    for path, module in MODULES.items():
        for node in ast.walk(module):
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(path)
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}


def test_the_design_page_names_only_what_exists():
    page = (ROOT / "docs" / "design.md").read_text(encoding="utf-8")
    names = re.findall(r"`(streamrules\.[\w.]+)`", page)
    assert len(names) > 40
    for name in names:
        if name != "streamrules.spark" or find_spec("pyspark"):
            assert pkgutil.resolve_name(name)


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
