"""The features of events are those of their definition, and know nothing of the future."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from streamrules import Events, InputError, read, snapshots
from tests.orders import ROLES, untidy
from tests.references import events as reference


def features(rows, lines, **options):
    events = Events(lines, name="lines", lag=options.pop("lag", None))
    return read(rows, **ROLES, events=[events], **options).to_frame().filter(like="user_")


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("lag", [0, 36])
def test_the_reference_agrees(seed, lag):
    rows, lines = untidy(seed)
    lag = timedelta(hours=lag)
    ours = features(rows, lines, lag=lag, windows=["30d", "1d", "1w"])
    columns = ["amount", "items"], ["kind", "ticket"]
    expected = reference.features(rows, lines, "user", "lines", *columns, (1, 7, 30), lag)
    assert set(ours) == set(expected)
    pd.testing.assert_frame_equal(ours, expected[ours.columns], check_dtype=False, rtol=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_no_event_from_a_rows_time_on_changes_its_features(seed):
    rows, lines = untidy(seed)
    now, before = rows.time[40], features(rows, lines)
    is_later = lines.time.map(reference.moment) >= pd.Timestamp(now)
    changed = lines.assign(
        amount=lines.amount.mask(is_later, 1e15 / 7), user=lines.user.mask(is_later, 1)
    )
    for other in (changed, lines[~is_later]):
        with pytest.warns(match="stop at") if other is not changed else np.errstate():
            after = features(rows, other)
        pd.testing.assert_frame_equal(after[before.columns][:41], before[:41], check_exact=True)
        assert not after[41:].equals(before[41:])


def test_sums_are_exact_whatever_came_before():
    lines = pd.DataFrame({"user": 1, "time": ["2020-01-01", *["2024-01-02"] * 3]})
    lines["amount"] = [1e17, 0.1, 0.2, -0.3]
    rows = pd.DataFrame({"id": [1], "time": "2024-01-03", "user": 1, "y": "a"})
    assert features(rows, lines).user_lines_amount_sum_7d[0] == 0
    with pytest.raises(InputError, match="add up to over 9e"):
        features(rows, lines.assign(amount=4e18))


def test_a_value_is_common_among_the_first_twelve_with_half_a_percent():
    rows, lines = untidy(0, n_events=1000)
    lines["kind"] = [f"k{n}" for n in range(14) for _ in range(78 - n)][:1000]
    lines["note"] = ["a"] * 600 + ["b"] * 5 + ["c"] * 4 + [f"n{n}" for n in range(391)]
    lines["shelf"] = [f"s{n % 25}" for n in range(1000)]
    (table,) = read(rows, **ROLES, events=lines).recipe.event_tables
    assert table.values == (("kind", *(f"k{n}" for n in range(12))), ("note", "a", "b"))


def test_each_table_is_joined_on_each_key_that_it_has():
    rows, lines = untidy(1)
    rows["shop"], lines["shop"] = rows.id % 2, np.arange(len(lines)) % 2
    tables = {"lines": lines, "calls": lines[["user", "time"]]}
    table = read(rows, "y", time="time", key=["user", "shop"], drop="id", events=tables).to_frame()
    expected = reference.features(rows, lines, "shop", "lines", ["amount"], [])
    pd.testing.assert_frame_equal(table[expected.columns], expected, check_dtype=False)
    assert table.user_calls_count_all.equals(table.user_lines_count_all)
    assert not {"user", "shop", "shop_calls_count_all", "user_lines_shop_sum_all"} & set(table)


@pytest.mark.parametrize("total", [None, "amount"])
@pytest.mark.parametrize(("every", "frequency"), [("month", "MS"), ("week", "W-MON"), ("1d", "D")])
def test_snapshots_are_those_of_the_reference(every, frequency, total):
    _, lines = untidy(2, n_events=150)
    spans = {"active": timedelta(days=10), "horizon": timedelta(days=7)}
    rows = snapshots(
        lines, key="user", time="time", every=every, where={"kind": "Sale"}, total=total, **spans
    )
    kept = lines[lines.kind == "sale"]
    times = kept.time.map(reference.moment)
    moments = pd.date_range(times.min().normalize() + timedelta(1), times.max(), freq=frequency)
    y = rows.y.round(6) if total else rows.y
    found = list(zip(rows.time, rows.user, y.astype(object).where(y.notna(), None), strict=True))
    assert found == reference.snapshots(kept, "user", moments, *spans.values(), total)
    assert list(rows) == ["id", "time", "label_time", "user", "y"]
    assert rows.label_time.equals((rows.time + spans["horizon"]).where(rows.y.notna()))
    assert rows.y.isna().any() or every == "month"


def test_snapshots_give_the_rows_of_retail_churn(data):
    folder = data / "events" / "retail_churn"
    grid = {"every": "month", "active": "180d", "horizon": "90d", "where": {"kind": "purchase"}}
    rows = snapshots(folder / "lines.csv.gz", key="customer_id", time="time", **grid).dropna()
    expected = pd.read_csv(folder / "decisions.csv.gz", parse_dates=["time", "label_time"])
    for column in ("id", "time", "label_time", "customer_id"):
        assert (rows[column] == expected[column]).all()
    assert ((rows.y == "lapsed") == expected.y).all()
