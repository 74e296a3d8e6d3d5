"""A query reads a time as Python does, however it is written or stored."""

from dataclasses import replace

import pandas as pd
import pytest

from streamrules.logs.recipe import Recipe
from streamrules.rules import Condition, Distribution, Rule, RuleSet
from streamrules.rules.rule import Operator
from tests.databases import select, typed

ENGINES = ["sqlite", "duckdb", "postgresql"]
TIMES = pd.Series(pd.to_datetime(["2025-01-02 00:05", "2025-02-01 12:59", "2025-07-25 17:18"]))


def naming(feature, values, **options):
    """Return rules that predict a feature's value, or -1 if it is none of these."""
    classes = (*values, -1)

    def shares(value):
        return Distribution.of([float(value == label) for label in classes])

    tests = [(Operator.ABOVE, -0.01), (Operator.AT_MOST, 0.01)]
    rules = [
        Rule(tuple(Condition(feature, test, v + gap) for test, gap in tests), shares(v))
        for v in values
    ]
    return RuleSet(tuple(rules), Rule((), shares(-1)), classes=classes, recipe=Recipe(**options))


def hours(**options):
    return naming("c_hour", (0, 1, 12, 13, 17, 19), calendar=["c"], **options)


@pytest.mark.parametrize("dialect", ENGINES)
@pytest.mark.parametrize(
    ("patterns", "options"),
    [
        (["%Y-%m-%d %I:%M %p"], {"time_format": "%Y-%m-%d %I:%M %p"}),
        (["%Y-%m-%d %I.%M%p +0100"], {"time_format": "%Y-%m-%d %I.%M%p %z"}),
        (["%Y/%m/%d %H:%M", "%Y-%m-%d %H:%M:59.9999999", "%Y.%m.%d %H", "%FT%T"], {}),
        (["%Y%m%dT%H%M00Z", "%Y-%m-%dT%H:%M-05:00", "%Y-%m-%d %H:%M:%S UTC"], {}),
        (["%d/%m/%Y %H:%M", "%d.%m.%y %I:%M:%S %p", "%Y-%m-%d %H:%M"], {"date_order": "dmy"}),
        (["%m-%d-%Y %I:%M%p"], {"date_order": "mdy"}),
    ],
)
def test_spellings(request, dialect, patterns, options):
    written = pd.concat([TIMES.dt.strftime(pattern) for pattern in patterns], ignore_index=True)
    frame = pd.DataFrame({"c": written.str.replace(" 00:", " 0:"), "n": written.index})
    months = naming("c_month", (1, 2, 7), calendar=["c"], **options)
    for rules, expected in ((hours(**options), [0, 12, 17]), (months, [1, 2, 7])):
        selected = select(request, dialect, frame, rules.to_sql("log", dialect)).sort_values("n")
        assert selected["prediction"].tolist() == expected * len(patterns)
        assert rules.predict_many(frame).tolist() == expected * len(patterns)


@pytest.mark.parametrize("dialect", ENGINES)
@pytest.mark.parametrize(
    ("cell", "pattern"),
    [("01/02/2025", None), ("2025-01-02 10:00 EST", None), ("2025-032", "%Y-%j")],
)
def test_text_that_the_query_cannot_read_makes_it_fail(request, dialect, cell, pattern):
    query = hours(time_format=pattern).to_sql("log", dialect)
    with pytest.raises(Exception, match="not a time"):
        select(request, dialect, pd.DataFrame({"c": [cell]}), query)


@pytest.mark.parametrize("pattern", [None, "%Y-%d-%m", "%j"])
def test_the_date_style_of_postgresql_plays_no_part(request, pattern):
    rules = naming("c_month", (1, 2), calendar=["c"], time_format=pattern)
    with typed(request, "postgresql", "timestamp", ["'2025-01-02 10:00'"]) as run:
        run("SELECT set_config('DateStyle', 'SQL, DMY', false)")
        try:
            assert run(f"SELECT prediction FROM ({rules.to_sql('log', 'postgresql')}) q") == [(1,)]
        finally:
            run("SELECT set_config('DateStyle', 'ISO, MDY', false)")


@pytest.mark.parametrize("dialect", ["duckdb", "postgresql"])
def test_a_stored_instant_is_shown_in_the_recipes_zone(request, dialect):
    cells = ["'2025-01-02 00:05:00+00:00'", "'2025-07-25 17:18:00+00:00'"]
    by_zone = {"UTC": [0, 17], "-05:00": [12, 19], "Europe/Paris": [1, 19]}
    rules = hours(zoned_times=True)

    def query(zone):
        sql = replace(rules, recipe=replace(rules.recipe, zone=zone)).to_sql("log", dialect)
        return f"SELECT prediction FROM ({sql}) AS q ORDER BY 1"

    def move_to(zone):
        if dialect == "postgresql":  # This form has a result to fetch.
            return run(f"SELECT set_config('TimeZone', '{zone}', false)")
        return run(f"SET TIME ZONE '{zone}'")

    with typed(request, dialect, "TIMESTAMPTZ", cells) as run:
        ((before,),) = run("SELECT current_setting('TimeZone')")
        move_to("America/New_York")
        try:
            for zone, expected in by_zone.items():
                assert [hour for (hour,) in run(query(zone))] == expected
            with pytest.raises(Exception, match="its zone is lost"):
                run(query("several"))
        finally:
            move_to(before)


@pytest.mark.parametrize("dialect", ENGINES)
@pytest.mark.parametrize(
    ("clocks", "known", "expected"),
    [
        (True, "2025-03-05", [-1, -1, -1, 1]),
        (True, "2025-03-05 00:00", [-1, 1, 1, 1]),
        (False, "2025-03-05", [-1, 1, 1, 1]),
    ],
)
def test_an_outcome_with_only_a_date(request, dialect, clocks, known, expected):
    asked = ["2025-03-04 00:00", "2025-03-05 00:30", "2025-03-05 23:59", "2025-03-06 00:00"]
    labels = {"u": [known, None, None, None], "y": ["yes", None, None, None]}
    times = asked if clocks else [time[:10] for time in asked]
    frame = pd.DataFrame({"id": range(4), "t": times, "k": "a", **labels})
    roles = {"target": "y", "positive": "yes", "id": "id", "time": "t", "label_time": "u"}
    rules = naming("k_rate_3", (1,), history=["k"], **roles)
    selected = select(request, dialect, frame, rules.to_sql("log", dialect)).sort_values("id")
    assert selected["prediction"].tolist() == rules.predict_many(frame).tolist() == expected


@pytest.mark.parametrize("dialect", ENGINES)
def test_an_outcome_with_only_a_date_is_in_the_zone_of_the_rows(request, dialect):
    asked = [f"2025-03-0{time}-05:00" for time in ("4 08:00", "5 23:59", "6 00:00")]
    labels = {"u": ["2025-03-05", None, None], "y": ["yes", None, None]}
    frame = pd.DataFrame({"id": range(3), "t": asked, "k": "a", **labels})
    roles = {"target": "y", "positive": "yes", "id": "id", "time": "t", "label_time": "u"}
    fixed, several = (
        naming("k_rate_3", (1,), history=["k"], zoned_times=True, zone=zone, **roles)
        for zone in ("-05:00", "several")
    )
    selected = select(request, dialect, frame, fixed.to_sql("log", dialect)).sort_values("id")
    assert selected["prediction"].tolist() == fixed.predict_many(frame).tolist() == [-1, -1, 1]
    with pytest.raises(Exception, match="give a time and a zone"):
        select(request, dialect, frame, several.to_sql("log", dialect))
