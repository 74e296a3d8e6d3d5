"""Tables of events as people save them, and the slips that they make in naming them."""

import pandas as pd
import pytest

from streamrules import Events, InputError, fit_card, read, snapshots
from tests.orders import ROLES, untidy

ROWS, LINES = untidy(6, n_events=1500)
FLAGS = "--id", "id", "--time", "time", "--key", "user"


def features(events, rows=ROWS, **options):
    return read(rows, **ROLES, events=events, **options).to_frame().filter(like="user_")


def day_first(time):
    return f"{time[8:10]}/{time[5:7]}/{time[:4]}{time[10:]}"


FORMS = {
    "shuffled": lambda: LINES.sample(frac=1, random_state=0).to_csv(index=False),
    "european": lambda: LINES.to_csv(index=False, sep=";", decimal=","),
    "day first": lambda: LINES.assign(time=LINES.time.map(day_first)).to_csv(index=False),
    "title": lambda: "Order lines\n\n" + LINES.to_csv(index=False) + "\n,,,,,\n",
    "header": lambda: LINES.rename(columns={"user": "User", "time": "TIME"}).to_csv(index=False),
    "float keys": lambda: LINES.astype({"user": float}).to_csv(index=False),
    "some capitals": lambda: LINES.assign(
        kind=LINES.kind.mask(LINES.index % 5 == 0, LINES.kind.str.upper())
    ).to_csv(index=False),
    "invoices": lambda: LINES.assign(
        invoice=[f"{'C' * (n % 40 == 9)}{5000 + n}" for n in LINES.index]
    ).to_csv(index=False),
    "serial numbers": lambda: (
        LINES.sort_values("time").assign(order=range(len(LINES))).to_csv(index=False)
    ),
    "ids and dates": lambda: LINES.assign(
        item_id=LINES.index * 7 % 500, shipped="2024-06-01"
    ).to_csv(index=False),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_it_is_saved_gives_the_clean_features(form, tmp_path):
    (path := tmp_path / "lines.csv").write_text(FORMS[form]())
    pd.testing.assert_frame_equal(features([path]), features({"lines": LINES}), check_exact=True)


def test_parts_parquet_and_options_in_the_name(tmp_path):
    (tmp_path / "lines").mkdir()
    for number, part in enumerate([LINES[:700], LINES[700:]]):
        part.to_csv(tmp_path / "lines" / f"{number}.csv", index=False)
    LINES.rename(columns={"time": "paid"}).to_parquet(tmp_path / "a.parquet")
    expected = features(Events(LINES, "lines", lag="1d", drop="items"))
    for given in (
        "lines/*.csv:lag=1d,drop=[items]",
        "a.parquet:name=lines,time=paid,lag=24h,drop=items",
    ):
        pd.testing.assert_frame_equal(features([f"{tmp_path}/{given}"]), expected)


def test_typed_dates_do_not_count_before_their_day_is_over():
    rows, dates = ROWS.assign(time=ROWS.time.str[:10] + " 15:00"), LINES.time.str[:10]
    as_text, typed = (features(LINES.assign(time=t), rows) for t in (dates, pd.to_datetime(dates)))
    pd.testing.assert_frame_equal(typed, as_text)


def test_dates_are_those_of_the_rows_zone():
    rows, lines = ROWS.assign(time=ROWS.time + "+09:00"), LINES.assign(time=LINES.time.str[:10])
    pd.testing.assert_frame_equal(features(lines, rows), features(lines))
    with pytest.raises(InputError, match="no time zone, but those of the rows have"):
        features(LINES, rows)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (LINES.rename(columns={"time": "paid"}), "name it with --events lines.csv:time=COLUMN"),
        (LINES.rename(columns={"user": "client"}), "no column 'user', which would tie"),
        (
            LINES.assign(time=LINES.time.mask(LINES.index == 3)),
            "line 5, column 'time': the time is missing",
        ),
        (
            LINES.assign(amount=LINES.amount.astype(object).mask(LINES.index == 3, "free")),
            "'lines.csv:missing=[free]'",
        ),
        (LINES.assign(user="00" + LINES.user.astype(str)), "drops leading zeros"),
        (LINES.assign(user=LINES.user + 100), "matches no row"),
        (
            LINES.assign(time="2030" + LINES.time.str[4:].str.replace("02-29", "02-28")),
            "matches no row",
        ),
    ],
)
def test_fit_names_the_cause_of_a_slip(cli, lines, cause):
    ROWS.to_csv("rows.csv", index=False)
    lines.to_csv("lines.csv", index=False)
    assert cause in cli.refuses(
        "fit", "rows.csv", *FLAGS, "--events", "lines.csv", "--output", "c.json"
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"events": LINES, "key": None}, "events= needs key="),
        ({}, "key= goes with events="),
        ({"events": LINES, "key": "usr"}, "did you mean 'user'"),
        ({"events": LINES, "windows": [30]}, "windows needs a unit"),
        ({"events": [LINES, LINES]}, "two tables of events are called"),
        ({"events": {str(n): LINES for n in range(21)}}, "up to 20 tables"),
        (
            {"events": LINES, "windows": [f"{n}d" for n in range(1, 400)]},
            "more than 3,000 features",
        ),
        ({"events": "lines.csv:lagg=1d"}, "did you mean 'lag'"),
        ({"events": LINES, "drop": "user_events_count_8d"}, "unknown column to drop"),
    ],
)
def test_options_that_cannot_be_meant(options, cause):
    with pytest.raises(InputError, match=cause):
        read(ROWS, **ROLES | options)


def test_the_rows_themselves_are_no_events():
    rows = ROWS.assign(known=ROWS.time).iloc[:, [0, 1, 2, 4, 3]]
    with pytest.raises(InputError, match="it has the outcome 'y'"):
        read(rows, **ROLES, label_time="known", events=rows)


def test_a_design_can_ban_a_table():
    rows = ROWS.assign(y=features(LINES).user_events_count_all > 0).loc[ROWS.index.repeat(20)]
    stream = read(rows.assign(id=range(len(rows))), **ROLES, events={"a": LINES, "b": LINES})
    card = fit_card(stream, design={"ban": ["a"]})
    assert set(card.candidates.query("reason == 'the design leaves it out'").feature.str[:7]) == {
        "user_a_"
    }


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"every": "monthly"}, "one of day, week, month, quarter"),
        ({"active": 90}, "active needs a unit"),
        ({"where": {"kind": "purchase"}}, "it has values such as 'sale'"),
        ({"where": {"knd": "sale"}}, "did you mean 'kind'"),
        ({"total": "kind"}, "is not a number"),
        ({"every": "1min"}, "over 10,000 moments"),
        ({"until": "2023-01-01"}, "there are no rows"),
    ],
)
def test_snapshots_name_the_cause(options, cause):
    usual = {"key": "user", "time": "time", "every": "month", "active": "30d", "horizon": "7d"}
    with pytest.raises(InputError, match=cause):
        snapshots(LINES, **usual | options)
