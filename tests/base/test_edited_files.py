"""A model file that was edited either works, or is refused by name."""

import io
import json
import zipfile

import numpy as np
import pytest

import streamrules
from streamrules import IDRA, InputError, Scorecard
from streamrules.base import modelfile
from tests.samples import EAGER_LEARNERS, answers_by_row, messy_rows, trained

ROWS = messy_rows(420)
MODELS = {
    **EAGER_LEARNERS,
    "late": lambda: Scorecard(max_rules=8, horizon=30),
    "window": lambda: IDRA(warmup=20, check_every=25, bins=3, window=70, select="entropy"),
    "warming": lambda: IDRA(warmup=320),
    "ordered": lambda: Scorecard(class_order=["small", "blue", "big"], monotonic_cst={"size": 1}),
}


def members_of(model):
    with zipfile.ZipFile(io.BytesIO(modelfile.to_bytes(trained(model, ROWS[:300])))) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def opened(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return modelfile.from_file(content, "m.model")[0]


def arrays_of(members):
    return {name: np.load(io.BytesIO(data)) for name, data in members.items() if "npy" in name}


def with_array(members, name, array):
    np.save(content := io.BytesIO(), array)
    return members | {name: content.getvalue()}


@pytest.mark.parametrize("name", MODELS)
def test_an_array_of_another_shape_is_refused(name):
    members = members_of(MODELS[name]())
    for member, array in arrays_of(members).items():
        for axis in range(array.ndim if array.size else 0):
            with pytest.raises(InputError, match=r"m\.model .* damaged: the array '\w+' has shape"):
                opened(with_array(members, member, np.delete(array, 0, axis)))


@pytest.mark.parametrize("name", MODELS)
def test_wild_values_never_take_a_kernel_out_of_bounds(name):
    """CI also runs this with the checks on, where any stray index is an IndexError."""
    members, refused = members_of(MODELS[name]()), 0
    for member, array in arrays_of(members).items():
        for field in array.dtype.names or [...]:
            wild = [-3, 0, 10**6] if array[field].dtype.kind != "f" else [-1e6, np.nan, 1e300]
            for value in wild:
                edited = array.copy()
                edited[field] = np.array(value).astype(array[field].dtype)
                try:
                    with np.errstate(all="ignore"):
                        answers_by_row(opened(with_array(members, member, edited)), ROWS[300:])
                except InputError:
                    refused += 1
    assert refused > 0


@pytest.mark.parametrize(
    ("name", "argument", "value"),
    [
        ("scorecard", "max_rules", 64),
        ("scorecard", "max_conditions", 9),
        ("scorecard", "steady", True),
        ("vfdr", "max_conditions", 99),
        ("warming", "warmup", 9),
        ("idra", "bins", 99),
        ("idra", "fallback", "majority"),
        ("window", "window", 500),
    ],
)
def test_an_edited_argument_is_refused_by_name(name, argument, value):
    members, model = members_of(MODELS[name]()), MODELS[name]()
    old, new = (json.dumps([argument, v]).encode() for v in (getattr(model, argument), value))
    with pytest.raises(InputError, match=f"damaged: .*{argument}"):
        opened(members | {"model.json": members["model.json"].replace(old, new)})


class Tagged(IDRA):
    def __init__(self, tag="mine"):
        super().__init__(warmup=20)
        self.tag = tag


def test_a_pickle_names_one_function_and_keeps_what_the_user_added():
    function, arguments = trained(Scorecard(), ROWS).__reduce__()
    assert function is streamrules.unpickle
    assert "streamrules" not in repr(arguments)
    function, arguments = trained(Tagged("yours"), ROWS).__reduce__()
    twin = function(*arguments)
    assert (type(twin), twin.tag) == (Tagged, "yours")
    assert streamrules.rules_of(twin) == trained(Tagged(), ROWS).rules()
