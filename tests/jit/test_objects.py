"""Kernels that read a dict themselves agree with the plain Python that they stand in for."""

import math
import sys
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamrules import Discretizer
from streamrules.data.schema import Schema
from streamrules.kernels.steps import usual_row

CELLS = [0.5, -1.0, -1, 7, True, np.float32(0.1), np.int64(3), Decimal("2.5"), Fraction(1, 3)]
CELLS += [None, math.nan, pd.NA, math.inf, 10**400, "red", "blue", "NA", "2", ["a list"]]
ROWS = st.dictionaries(st.sampled_from(["size", "colour", 3, "unknown"]), st.sampled_from(CELLS))


def taught():
    schema, x = Schema(), {"size": 1.0, "colour": "red", 3: 2}
    schema.admit(x, "yes", schema.new_features(x))
    return schema


@given(ROWS)
@pytest.mark.reference
def test_a_usual_row_is_encoded_as_the_schema_does(x):
    schema = taught()
    if (row := usual_row(schema, x)) is not None:
        np.testing.assert_array_equal(row, schema.encode_known(x))


@pytest.mark.reference
@pytest.mark.parametrize("cell", CELLS[:11], ids=repr)
def test_numbers_and_gaps_are_usual_and_only_borrowed(cell):
    schema, x = taught(), {"size": cell, "colour": "red"}
    usual_row(schema, x)
    before = sys.getrefcount(x), sys.getrefcount(schema.names)
    assert all(usual_row(schema, x) for _ in range(9))
    assert (sys.getrefcount(x), sys.getrefcount(schema.names)) == before


@given(st.sampled_from([0.1, float(np.float32(0.1)), 0.2, -5.0, 1e300, math.inf]))
@pytest.mark.reference
def test_floats_get_the_ranges_that_other_numbers_do(number):
    discretizer = Discretizer(edges={"a": [0.1, 3]})
    by_kernel, plain = (discretizer.transform_one({"a": n}) for n in (number, np.float64(number)))
    assert by_kernel == plain
