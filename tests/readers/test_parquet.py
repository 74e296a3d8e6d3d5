"""Parquet files and folders give their values as they were written."""

from datetime import datetime
from decimal import Decimal

import pytest

from streamrules import InputError, read
from tests.readers.test_exports import column

pa, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")


@pytest.mark.parametrize("name", ["", "log.parquet"])
def test_sparks_last_date_does_not_wrap_around(tmp_path, name):
    dates = pa.array([datetime(2025, 1, 3, 9), datetime(9999, 12, 31)], pa.timestamp("us"))
    table = pa.table({"ends": dates, "y": [0, 1]})
    parquet.write_table(table, tmp_path / "log.parquet", use_deprecated_int96_timestamps=True)
    with pytest.raises(InputError, match="'9999-12-31 00:00:00' is outside the years"):
        read(tmp_path / name, calendar=["ends"])
    for code in ("9999-12-31 00:00:00", "9999-12-31"):
        stream = read(tmp_path / name, calendar=["ends"], missing=[code])
        assert column(stream, "ends_hour") == [9, None]


def test_a_partition_keeps_its_leading_zeros(tmp_path):
    table = pa.table({"branch": ["010", "007", "7"], "week": [1, 10, 2], "y": [0, 1, 0]})
    parquet.write_to_dataset(table, tmp_path, partition_cols=["week", "branch"])
    for nominal in ([], ["branch"]):
        stream = read(tmp_path, "y", nominal=nominal)
        assert (column(stream, "branch"), column(stream, "week")) == (
            ["010", "7", "007"],
            [1, 2, 10],
        )


@pytest.mark.parametrize("kind", ["float32", "float64"])
def test_decimals_keep_their_digits_beside_floats(tmp_path, kind):
    texts = ["123456.78", *(f"0.{n:02}" for n in range(100))]
    files = [pa.array(map(Decimal, texts), pa.decimal128(10, 2)), pa.array([0.5], kind)]
    for number, cells in enumerate(files):
        table = pa.table({"a": cells, "y": [0] * len(cells)})
        parquet.write_table(table, tmp_path / f"{number}.parquet")
    assert column(read(tmp_path), "a") == [*map(float, texts), 0.5]
