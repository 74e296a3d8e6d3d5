"""What a model remembers of how its rows were read, and what each later command does with it."""

import hashlib
import io
import json
import pickle
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamrules
from evaluators import compare, prequential
from generators import SEA, Bookings
from streamrules import IDRA, DataWarning, InputError, Recipe, Scorecard, read
from streamrules.data.meaning import MissingCodes
from streamrules.logs.times import TimeReader
from streamrules.readers.table import Table
from streamrules.rules import Condition, Operator, Points, Rule, RuleSet, SumOfPoints
from tests.payments import OPTIONS, flags, payments
from tests.samples import fingerprint

pytestmark = pytest.mark.filterwarnings("default::streamrules.DataWarning")
LOG = payments(600)
RULE = Rule((Condition("paid_hour", Operator.ABOVE, 5.0),), Points((2.0,)))
CARD = RuleSet((RULE,), Rule((), Points((-1.0,))), ("no", "yes"), SumOfPoints((1,)))


@pytest.fixture
def days(cli):
    LOG[:300].to_csv("first.csv", index=False)
    LOG[300:].to_csv("second.csv", index=False)
    LOG.to_csv("both.csv", index=False)


def test_a_card_without_a_recipe_keeps_the_bytes_of_release_2():
    assert hashlib.sha256(CARD.to_json().encode()).hexdigest()[:16] == "0628d4b003242354"


def test_a_recipe_is_in_the_card_s_file_and_can_be_edited(tmp_path):
    card = replace(CARD, recipe=Recipe(calendar=["paid"], missing=[], delay="36h", otherwise=False))
    card.save(path := tmp_path / "card.json")
    assert (
        streamrules.load_rules(path).recipe
        == pickle.loads(pickle.dumps(card)).recipe
        == card.recipe
    )
    for old, new, words in (
        ('"36h"', '"soon"', "delay must be"),
        ('"delay"', '"dely"', "did you mean"),
    ):
        path.write_text(card.to_json().replace(old, new))
        with pytest.raises(InputError, match=words):
            streamrules.load_rules(path)


def test_a_row_or_table_keeps_the_derived_features_that_it_brings():
    recipe, paid = Recipe(calendar=["paid"], missing=["0"]), "2025-01-06 00:30"
    assert recipe.apply({"paid": paid, "paid_hour": None, "n": 0}) == {
        "paid_hour": None,
        "n": None,
        "paid_weekday": 0,
        "paid_month": 1,
    }
    assert recipe.apply(once := recipe.apply({"paid": paid})) == once
    table = pd.DataFrame({"paid": paid, "paid_hour": [None, 0, 7], "y": "a"}, [4, 4, 5])
    expected = pytest.approx([np.nan, 0, 7], nan_ok=True)
    assert recipe.apply(table)["paid_hour"].tolist() == expected
    assert (
        read(table, calendar=["paid"], missing=["0"]).to_frame()["paid_hour"].tolist() == expected
    )


@given(
    st.datetimes(), st.sampled_from(["", "Z", "+05:30", "-08:00"]), st.booleans(), st.integers(0, 3)
)
def test_one_time_is_read_as_in_a_column(time, zone, local, detail):
    time = time.replace(year=1900 + time.year % 280, day=min(time.day, 28))
    text = (
        time.isoformat("T ?"[detail % 2], ["minutes", "seconds", "microseconds"][detail % 3]) + zone
    )
    one, many = (TimeReader("t", None, MissingCodes()) for _ in range(2))
    assert [one.read_one(text, local=local)] == many.read(
        pd.Series([text]), None, local=local
    ).tolist()
    assert one.scale == many.scale


def test_the_table_that_a_learner_sees(cli, file):
    file("n,at,due,known,y\n=1,2025-01-01,5,2025-01-09,b\n2,2025-01-02,6,,\n3,2025-01-06,7,,\n")
    options = {"id": "n", "time": "at", "label_time": "known", "delay": "3d"}
    cli("features", "data.csv", *flags(**options), "--output=f.csv")
    assert Path("f.csv").read_text().splitlines() == [
        "n,at,due_,due,y",
        "'=1,2025-01-01,2025-01-09,5.0,b",
        "2,2025-01-02,,6.0,",
        "3,2025-01-06,,7.0,",
    ]
    table = read("data.csv", **options, otherwise="a").to_frame()
    assert table["y"].fillna("").tolist() == ["a", "a", ""]
    assert table["due_"].dt.day.fillna(0).tolist() == [4, 5, 0]
    pytest.importorskip("pyarrow")
    cli("features", "sea", "--limit=3", "--delay=10", "--output=f.parquet")
    assert pd.read_parquet("f.parquet")["due"].tolist() == [11, 12, 13]


def test_arguments_override_the_stream_and_it_the_model():
    def answered(model, stream, **options):
        return len(LOG) - prequential(model, stream, **options).unanswered

    late = read(LOG, **OPTIONS, delay="9d", positive="fine")
    at_once = answered(IDRA(), read(LOG, **OPTIONS))
    model = IDRA()
    assert answered(model, late) < at_once == answered(IDRA(), late, delay="0s")
    assert prequential(model, read(LOG)).positive == "fine"
    with pytest.warns(DataWarning, match="trained with delay='9d', but delay='1d' takes its place"):
        prequential(model, read(LOG), delay="24h")
    assert (model.recipe.delay, model.recipe.id) == ("1d", "id")
    with pytest.raises(InputError, match=r"needs the time of each row.*delay='0s' for none"):
        prequential(model, SEA(seed=1).take(9))


def test_a_new_learner_beside_a_trained_one_remembers_how_its_rows_were_read():
    trained, new = IDRA(), IDRA()
    prequential(trained, read(LOG, **OPTIONS))
    compare({"trained": trained, "new": new}, read(LOG))
    assert new.recipe == trained.recipe
    assert new.recipe.calendar == ("paid", "joined")


def test_learners_that_need_different_features_are_not_compared():
    models = {column: IDRA() for column in ("paid", "joined")}
    for column, model in models.items():
        model.recipe = Recipe(calendar=[column])
    with pytest.raises(InputError, match="different options; give `read` their calendar="):
        compare(models, read(LOG, **OPTIONS | {"calendar": ["paid"], "drop": ["joined"]}))


def test_learners_with_different_delays_need_a_common_one():
    models = {delay: IDRA() for delay in ("1d", "2d")}
    for delay, model in models.items():
        prequential(model, read(LOG, **OPTIONS, delay=delay))
    with pytest.raises(InputError, match="their delay="):  # Or else each label would come at once.
        compare(models, read(LOG, **OPTIONS))
    with pytest.warns(DataWarning, match="trained with different options"):
        compare(models, read(LOG, **OPTIONS), delay="3d", positive="fine")
    assert {(m.recipe.delay, m.recipe.positive) for m in models.values()} == {("3d", "fine")}


def test_the_recipe_is_built_a_few_times_however_many_chunks_there_are(cli, monkeypatch):
    options = OPTIONS | {"delay": "3d", "history": ["shop"]}
    built = []
    check = Recipe.__post_init__
    monkeypatch.setattr(Recipe, "__post_init__", lambda recipe: built.append(check(recipe)))
    monkeypatch.setattr(Table, "chunk_rows", 1000)

    def counts(n_rows):
        payments(n_rows).to_csv("log.csv", index=False)
        payments(n_rows).replace(r"^202\d", "2040", regex=True).to_csv("later.csv", index=False)
        model = IDRA()
        for job in (
            lambda: cli("fit", "log.csv", *flags(**options), "--lines=4", "--output=card.json"),
            lambda: prequential(model, read("log.csv", **options)),
            lambda: prequential(model, read("later.csv")),
        ):
            built.clear()
            job()
            yield len(built)

    for_one_chunk = list(counts(900))
    assert for_one_chunk == list(counts(3500))
    assert max(for_one_chunk) <= 6


def test_a_file_whose_columns_have_changed_is_settled_anew(file):
    stream = read(file("a,b,y\n1,2,p\n"), drop=["b"])
    file("b,a,z\n3,4,q\n")
    assert list(stream) == [({"a": 4.0}, "q")]


def test_a_table_s_target_may_be_named_by_a_date():
    day = pd.Timestamp("2025-01-01")
    stream = read(pd.DataFrame({day: ["p"], "a": [1.5]}), day)
    assert (list(stream), stream.recipe.target) == ([({"a": 1.5}, "p")], str(day))


@pytest.mark.parametrize(
    ("options", "more"),
    [
        ({"delay": "3d", "otherwise": "fine"}, []),
        ({"delay": 70, "label_time": None, "drop": ["note", "known"]}, ["--continues"]),
        ({"delay": 400, "otherwise": "fine", "label_time": None, "drop": ["note", "known"]}, []),
        ({"delay": 70}, ["--continues", "--label-share=0.5"]),
    ],
)
def test_two_files_give_the_model_of_one(cli, days, options, more):
    options = flags(**OPTIONS | options)
    cli("run", "both.csv", *options, *[flag for flag in more if "cont" not in flag], "--save=whole")
    cli("run", "first.csv", *options, *more, "--save=m")
    cli("run", "second.csv", "--resume=m", *more[1:], "--save=m")
    assert "trained with" not in cli.err and "future" not in cli.err
    assert fingerprint(streamrules.load("m")) == fingerprint(streamrules.load("whole"))


def test_a_stream_of_plain_rows_continues_too(cli):
    cli("run", "river:Phishing", "--delay=50", "--limit=80", "--continues", "--save=m")
    assert streamrules.load("m").rules().population.rows == 30
    cli("run", "river:Phishing", "--limit=10", "--continues", "--resume=m", "--save=m")
    assert streamrules.load("m").rules().population.rows == 40


def test_resuming_scores_no_future_and_refuses_a_file_given_twice(cli, days):
    cli("run", "first.csv", *flags(**OPTIONS, delay="3d"), "--save=m")
    cli("run", "second.csv", "--resume=m")
    assert "80 rows were not scored" in cli.err
    assert "has had rows up to" in cli.refuses("run", "first.csv", "--resume=m")


def test_a_file_that_lacks_a_remembered_column_is_not_refused(cli, days):
    cli("run", "first.csv", *flags(**OPTIONS, delay="3d"), "--continues", "--save=m")
    LOG[300:].drop(columns=["id", "note", "known", "outcome"]).to_csv("bare.csv", index=False)
    assert cli("run", "bare.csv", "--resume=m", "--save=m").startswith("0 rows scored")
    assert "trained with --id id, but this source has no such column" in cli.err
    assert streamrules.load("m").classes == ("fraud", "fine")


@pytest.mark.parametrize("absent", [["outcome"], ["outcome", "known"]])
def test_no_other_column_stands_in_for_a_remembered_target(cli, days, absent):
    options = flags(**OPTIONS, delay="3d", otherwise="fine")
    cli("run", "first.csv", *options, "--continues", "--save=m")
    cli("fit", "both.csv", *options, "--output=old.json")
    cli("fit", "first.csv", *options, "--output=new.json", "--holdout=0")
    rows = LOG[300:].drop(columns=absent).assign(wrapped=np.arange(300) % 2)
    rows.to_csv("rows.csv", index=False)
    cause = "the column 'outcome' is missing, which holds the outcomes"
    for command in ("run --resume=m", "validate old.json", "fit --like=old.json --output=c.json"):
        assert cause in cli.refuses(*command.split(), "rows.csv")
    with pytest.raises(InputError, match=cause):
        prequential(streamrules.load("m"), read(rows))

    labelled = json.loads(cli("diff", "old.json", "new.json", "second.csv", "--json"))
    unlabelled = json.loads(cli("diff", "old.json", "new.json", "rows.csv", "--json"))
    assert (unlabelled["rows"], unlabelled["changed"]) == (300, labelled["changed"])
    for source in (rows, read(rows)):
        result = streamrules.diff("old.json", "new.json", source)
        assert result.changed == labelled["changed"] and not result.swaps.settled.any()


def test_an_option_given_again_overrides_with_a_warning(cli, days):
    cli("run", "both.csv", *flags(**OPTIONS), "--save=m")
    LOG[:1].assign(amount=["-999"]).to_csv("code.csv", index=False)
    LOG[:1].assign(amount=["NA"]).to_csv("gap.csv", index=False)

    def share(*arguments):
        return pd.read_csv(io.StringIO(cli("predict", "m", *arguments)))["P(fraud)"].item()

    assert share("code.csv") == share("gap.csv") != share("code.csv", "--missing=0")
    assert "but --missing 0 takes its place" in cli.err


def test_the_positive_class_reaches_the_card(cli, days):
    cli("run", "both.csv", *flags(**OPTIONS, positive="fine"), "--save=m")
    assert "to 1 against outcome = fine" in cli(
        "freeze", "m", "--output=c.json", "--scale=600,50,20"
    )


def test_a_code_with_a_decimal_comma_is_known_in_any_file(file):
    stream = read(file("a;y\n-9,5;p\n1,5;q\n"), decimal=",", missing=["-9,5"])
    assert stream.recipe.apply({"a": -9.5}) == {"a": None}


def test_sql_needs_no_warning_about_times():
    zoned = read(
        LOG.assign(paid=LOG.paid + "+01:00")[["paid", "outcome"]], calendar=["paid"]
    ).recipe
    unknown = Recipe(calendar=["paid"], time_format="%j")
    with warnings.catch_warnings(action="error"):
        assert "+ INTERVAL '60' MINUTE" in replace(CARD, recipe=zoned).to_sql("log", "duckdb")
        assert "cannot read this time_format" in replace(CARD, recipe=unknown).to_sql("log")


def test_a_report_says_what_the_schedule_did():
    with warnings.catch_warnings(action="ignore"):
        result = prequential(Scorecard(), Bookings(length=500, seed=1))
    assert result.setting.stream["Labels"] == "Each was learned when it was due"


def test_waiting_rows_are_saved_under_names_with_a_version(cli, days):
    cli("run", "first.csv", *flags(**OPTIONS, delay="3d", otherwise="fine"), "--save=m")
    saved = streamrules.base.modelfile.read(Path("m"))[1]["waiting"]
    assert (saved["version"], saved["rows"]["id"][-1]) == (1, "399")
    assert json.dumps(saved["rows"]["x"][-1]).count("paid_") == 3


@pytest.mark.parametrize("title", ["", "Payments\n", "Payments,,\nMay,2025,\n\n"])
def test_a_day_with_only_a_header_is_taken(cli, days, title):
    cli("run", "first.csv", *flags(**OPTIONS), "--continues", "--save=m")
    before = fingerprint(streamrules.load("m"))
    Path("day.csv").write_text(title + LOG[:0].to_csv(index=False))
    cli("run", "day.csv", "--resume=m", "--continues", "--save=m")
    assert fingerprint(streamrules.load("m")) == before


@pytest.mark.parametrize("history", [None, "shop"])
def test_a_mistyped_label_is_refused_with_its_line(cli, history):
    log = payments(1600, gaps=0)
    log = log.assign(outcome=np.where(log.outcome == "fraud", "1", "0"))
    log[:1500].to_csv("first.csv", index=False)
    cli("run", "first.csv", *flags(**OPTIONS, history=history), "--continues", "--save=m")
    for slip in ("l", "11"):
        log.loc[1503, "outcome"] = slip
        log[1500:].to_csv("day.csv", index=False)
        refusal = cli.refuses("run", "day.csv", "--resume=m", "--continues", "--save=m")
        assert "line 5 (id 1603): " in refusal and "--positive" not in refusal


def test_a_label_from_the_far_future_is_refused(cli, days):
    cli("run", "first.csv", *flags(**OPTIONS), "--continues", "--save=m")
    step = ["run", "--resume=m", "--continues", "--save=next"]
    misdated = {"outcome": "fraud", "known": "2101-01-01 00:00:00"}
    LOG[300:301].assign(**misdated).to_csv("day.csv", index=False)
    assert "line 2 (id 400): the label's time, 2101" in cli.refuses(*step, "day.csv")
    cli(*step, "day.csv", "--max-step=30000d")
    waiting = LOG[:300][LOG.outcome[:300].isna()][:1]
    waiting[["id"]].assign(**misdated).to_csv("late.csv", index=False)
    assert "in late.csv: the label's time" in cli.refuses(
        *step, "second.csv", "--outcomes=late.csv"
    )
