"""History features are the same on every route, and never see the future."""

import functools
import io
import pickle

import numpy as np
import pandas as pd
import pytest
from river import evaluate, metrics, tree

import streamrules
from evaluators import experiment, prequential
from generators import Bookings
from streamrules import DataWarning, InputError, Scorecard, fit_card, read
from streamrules.data.block import Categorical
from streamrules.data.times import TimeScale
from streamrules.logs.history.state import History, history_block
from streamrules.logs.room import WaitingRow, count_labels
from streamrules.logs.timing import Timing
from streamrules.rules import Condition, Operator, Points, Rule, RuleSet, Slope, Total
from streamrules.streams.stream import kept_if_small
from tests.databases import DIALECTS, select
from tests.payments import flags
from tests.references import history as reference

OPTIONS = {
    "id": "id",
    "time": "at",
    "label_time": "known",
    "target": "y",
    "history": ["shop", "who"],
}
TIMINGS = [{}, {"delay": "36h"}, {"delay": "3d", "otherwise": "no"}]
IN_SECONDS = Timing(scale=TimeScale(dates=False))
NAMES = list(streamrules.Recipe(history=("shop", "who")).history_features)


@functools.cache
def _orders(n, seed, text_ids):
    random = np.random.default_rng(seed)
    steps = random.choice([0, 0, 6, 24, 24 * 30], n, p=[0.3, 0.3, 0.3, 0.097, 0.003])
    at = pd.Timestamp("2025-03-01") + pd.to_timedelta(steps.cumsum(), "h")
    who, never = random.integers(n // 8, size=n), random.random(n) < 0.1
    ids = random.permutation(n) * 7 - 20
    log = {
        "id": [f"{'aBé'[i % 3]}{i}" for i in ids] if text_ids else ids,
        "at": at,
        "shop": random.choice(np.array(["a", "A", "b c", None]), n, p=[0.75, 0.1, 0.1, 0.05]),
        "who": who,
        "size": random.normal(size=n),
        "known": pd.Series(at + pd.to_timedelta(random.choice([0, 6, 24, 96], n), "h")).mask(never),
        "y": pd.Series(np.where(random.random(n) < (who % 2) * 0.7, "yes", "no")).mask(never),
    }
    return pd.DataFrame(log)


def orders(n=600, seed=0, text_ids=False):
    """A log with many ties, gaps of exactly a day and a month, and ids in no order."""
    return _orders(n, seed, text_ids).copy()


def expected(log, positive="yes", **timing):
    return pd.concat(
        [reference.features(log, k, positive, **timing) for k in ("shop", "who")], axis=1
    )


def counted(source, **options):
    return read(source, **{**OPTIONS, **options}).to_frame()[NAMES]


def assert_same(actual, wanted):
    np.testing.assert_allclose(np.array(actual, float), np.array(wanted, float), rtol=1e-9)


@pytest.mark.reference
@pytest.mark.parametrize("timing", TIMINGS, ids=str)
@pytest.mark.parametrize("seed", [0, 1])
def test_it_agrees_with_the_definition(timing, seed, file):
    log = orders(1100, seed, text_ids=bool(seed))  # A file's first block has 1,000 rows.
    wanted = expected(log, **timing)
    assert wanted.shop_rows_30d.max() > 100 and (wanted.shop_rows > wanted.shop_rows_30d).any()
    assert_same(counted(file(log.to_csv(index=False)), **timing), wanted)
    assert_same(counted(log, **timing), wanted)


def test_numbers_no_ids_and_no_delay():
    log = orders().drop(columns=["id", "known"]).assign(y=lambda rows: rows.pop("size") * 1e3)
    with pytest.raises(InputError, match="must know when each outcome became known"):
        counted(log, id=None, label_time=None)
    assert_same(counted(log, id=None, label_time=None, delay="0s"), expected(log, None))
    days = log.assign(at=(log["at"] - pd.Timestamp(0)) / reference.DAY)
    features = counted(days, id=None, label_time=None, time_format="d", delay="6h")
    assert_same(features, expected(log, None, delay="6h"))


def test_a_delay_in_rows():
    log = pd.DataFrame({"at": range(6), "shop": "a", "y": [1, 0, 0, 1, 1, 1]})
    features = read(log, time="at", history="shop", delay=2).to_frame()
    assert_same(features.shop_rate_3, [np.nan, np.nan, np.nan, 1, 1 / 2, 1 / 3])


@pytest.mark.parametrize("timing", TIMINGS, ids=str)
def test_an_outcome_that_is_not_due_changes_nothing(timing):
    log, options = orders(), {**timing, "positive": "yes"}
    now = log["at"][300]
    later = [row for due, _, _, row, _ in reference.outcomes_of(log, **timing) if due > now]
    other = log.copy()
    other.loc[later, "y"] = log.y[later].map({"yes": "no", "no": "yes"})
    first, second, asked = counted(log, **options), counted(other, **options), log["at"] <= now
    assert_same(first[asked], second[asked])
    assert min(later) < 300 and not first.equals(second)


def seen_by(learner, stream, **options):
    rows = []
    prequential(
        learner, stream, on_answers=lambda chunk, _: rows.extend(x for x, _ in chunk), **options
    )
    return pd.DataFrame(rows).reindex(columns=NAMES)


def test_it_follows_the_evaluator_and_serves_any_learner():
    log, timing = orders(), {"delay": "3d", "otherwise": "no", "positive": "no"}
    stream = read(log, **OPTIONS)
    assert_same(
        seen_by(tree.HoeffdingTreeClassifier(nominal_attributes=["shop", "who"]), stream, **timing),
        expected(log, **timing),
    )
    with pytest.raises(InputError, match="already counted; give delay= to `read`"):
        prequential(Scorecard(), kept_if_small(stream), delay="1d")
    stream = read(orders(3000).dropna(subset="y"), **OPTIONS, drop=["who"])
    assert evaluate.progressive_val_score(stream, Scorecard(), metrics.Accuracy()).get() > 0.72


def test_a_saved_model_goes_on_with_its_history(tmp_path):
    log, wanted = orders(), expected(orders(), delay="36h")
    prequential(model := Scorecard(), read(log, **OPTIONS, delay="36h"), limit=301)
    model.save(tmp_path / "m")
    later = log[301:]
    for restored in (streamrules.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        by_stream = read(log, **OPTIONS, delay="36h").to_frame()[301:]
        assert_same(restored.predict_proba_many(later), restored.predict_proba_many(by_stream))
        row = later.iloc[0].dropna().to_dict()
        assert restored.predict_proba_one(row) == restored.predict_proba_one(
            by_stream.iloc[0].to_dict()
        )
        with pytest.raises(InputError, match="history of 'shop', 'who' is needed"):
            restored.learn_one(row, "no")
        assert_same(seen_by(restored, read(later)), wanted[301:])
    with pytest.raises(InputError, match="start before the end of the model's history"):
        seen_by(model, read(log))
    assert_same(seen_by(model, read(log, past=log[:1])), wanted)


def test_the_past_counts_once():
    log, wanted = orders(), expected(orders())
    for past in (log[:301], log[:400], log):
        assert_same(counted(log[301:], past=past, positive="yes"), wanted[301:])
    some = log[5::7].assign(y=None, known=pd.NaT)
    assert_same(counted(some, past=log, positive="yes"), wanted[5::7])
    with pytest.raises(InputError, match="overlaps"):
        counted(log[301:], past=log, id=None)


def visits(*rows):
    """Make a block of rows, each (shop, second, label, the second at which that is known)."""
    shops, times, labels, known = zip(*rows, strict=True)
    coded = Categorical.of(labels)
    return history_block({"shop": shops}, IN_SECONDS.scale, times, times, coded, known)


def rows_and_rate(history, shop, second):
    features = history.peek(visits((shop, second, None, second)), IN_SECONDS)
    return [features["shop_rows"].item(), features["shop_rate_3"].item()]


@pytest.mark.parametrize("saved", [False, True])
def test_a_key_is_recounted_or_forgotten_with_its_pending_outcomes(saved):
    history = History(["shop"], positive=None)
    first = [(shop, second, 1, 10 * second) for second in (0, 1) for shop in "abc"]
    history.add(visits(*first), IN_SECONDS)
    history.recount(visits(("a", 0, 0, 0), ("a", 1, 0.5, 10)), IN_SECONDS)
    history.forget("shop", "b")
    history = pickle.loads(pickle.dumps(history)) if saved else history
    assert_same(rows_and_rate(history, "a", 5), [2, 0])
    assert_same([rows_and_rate(history, s, 20) for s in "abc"], [[2, 0.25], [0, np.nan], [2, 1]])


def test_a_waiting_row_s_label_time_may_be_zero():
    history = History(["shop"], positive=None)
    history.add(visits(("a", -9, None, -9)), IN_SECONDS)
    count_labels(history, IN_SECONDS, [WaitingRow(0, {}, "-9", -9, 1, label_time=0, keys=["a"])])
    assert_same([rows_and_rate(history, "a", second) for second in (-1, 0)], [[1, np.nan], [1, 1]])


def apart(log):
    outcomes = log[["id", "known", "y"]].dropna().sample(frac=1, random_state=0)
    return log.drop(columns=["known", "y"]), outcomes


def test_outcomes_are_joined_by_id(file):
    log = orders()
    rows, outcomes = apart(log)
    stray = outcomes[:1].assign(id=10**6)
    path = file(pd.concat([outcomes, outcomes[:5], stray]).to_csv(index=False))
    with pytest.warns(DataWarning, match=r"1 of the \d+ outcomes .* have no row.*1000000"):
        joined = read(rows, **OPTIONS, outcomes=path).to_frame()
    pd.testing.assert_frame_equal(joined, read(log, **OPTIONS).to_frame())
    first = outcomes[:1]
    for wrong, cause in [
        (pd.concat([outcomes, first.assign(y="maybe")]), "has two outcomes"),
        (first.assign(known=pd.Timestamp("2020-01-01")), "before its row"),
    ]:
        with pytest.raises(InputError, match=f"id '?{first.id.item()}'? .*{cause}"):
            read(rows, **OPTIONS, outcomes=wrong).to_frame()


@pytest.mark.parametrize("timing", TIMINGS, ids=str)
def test_outcomes_reach_the_rows_that_wait(timing, cli):
    rows, outcomes = apart(log := orders())
    options = flags(**OPTIONS, **timing, positive="yes")
    log.to_csv("log.csv", index=False)
    cli("run", "log.csv", *options, "--continues", "--save=whole")
    for start, stop in ((0, 200), (200, 420), (420, 600)):
        rows[start:stop].to_csv("rows.csv", index=False)
        known = (outcomes.known <= log["at"][stop - 1]) & outcomes.id.isin(rows.id[:stop])
        outcomes[known].to_csv("outcomes.csv", index=False)
        setup = ["--resume=chain"] if start else options
        cli("run", "rows.csv", *setup, "--outcomes=outcomes.csv", "--continues", "--save=chain")
    assert cli("rules", "chain") == cli("rules", "whole")
    now = rows.assign(at=log["at"].max()).drop(columns="id")
    assert_same(*(streamrules.load(n).predict_proba_many(now) for n in ("chain", "whole")))


def test_a_file_without_outcomes_keeps_the_timing_of_those_before(cli):
    log = orders()
    log[:400].to_csv("first.csv", index=False)
    cli("run", "first.csv", *flags(**OPTIONS), "--continues", "--save=m")
    log[400:].assign(y=None, known=None).to_csv("blank.csv", index=False)
    apart(log)[0][400:].to_csv("bare.csv", index=False)
    for name in ("blank", "bare"):
        cli(
            "run",
            f"{name}.csv",
            "--resume=m",
            "--continues",
            f"--save={name}",
            "--predictions=p.csv",
        )
        log[name] = pd.read_csv("p.csv").probability_yes
    assert_same(log.bare, log.blank)


def adder(name, recipe):
    """Return a card whose total is one feature, or -1 if that is missing."""
    slope = Rule((), Points((1.0,), Slope(name, -1e9, 1e9, 0.0, 1.0)))
    gap = Rule((Condition(name, Operator.MISSING),), Points((-1.0,)))
    return RuleSet((slope, gap), Rule((), Points((0.0,))), (), Total(), recipe=recipe)


def weigher(recipe):
    """Return a card to whose total every feature matters."""
    cards = [adder(name, recipe) for name in NAMES]
    return RuleSet(
        sum((card.rules for card in cards), ()), cards[0].fallback, (), Total(), recipe=recipe
    )


@pytest.mark.slow
@pytest.mark.parametrize("dialect", DIALECTS)
def test_sql_counts_alike(dialect, request):
    plain, texts = orders(), orders(seed=1, text_ids=True)
    zones = np.where(plain.who % 2, "+05:30", "Z")

    def zoned(times):
        local = times + pd.to_timedelta(plain.who % 2 * 330, "min") + pd.Timedelta("1.25s")
        return local.dt.strftime("%Y-%m-%dT%H:%M:%S.%f") + zones

    def written(how):
        return plain.assign(at=how(plain["at"]), known=how(plain.known))

    cases = [
        (plain.assign(id=plain.id.astype(str)), TIMINGS[0]),
        (texts, TIMINGS[2]),
        (written(zoned), TIMINGS[1]),
        (written(lambda t: t.dt.strftime("%d/%m/%Y %H:%M")), {"time_format": "%d/%m/%Y %H:%M"}),
        (written(lambda t: (t - pd.Timestamp(0)) / reference.DAY), {"time_format": "d"}),
        (plain.assign(y=plain["size"].mask(plain.y.isna())), TIMINGS[1]),
    ]
    for log, options in cases[1:3] if dialect == "spark" else cases:  # It is slow to plan.
        card = weigher((stream := read(log, **OPTIONS, **options)).recipe)
        wanted = stream.to_frame()[NAMES].fillna(-1).sum(axis=1)
        shuffled = log.assign(row=range(len(log))).sample(frac=1, random_state=0)
        assert_same(card.predict_many(shuffled).sort_index(), wanted)
        scored = select(request, dialect, shuffled, card.to_sql("log", dialect))
        assert list(scored) == [*shuffled, "prediction"]
        assert_same(scored.sort_values("row").prediction, wanted)


def test_a_card_from_end_to_end(cli):
    rows, outcomes = apart(log := orders(4000))
    rows.to_csv("rows.csv", index=False)
    outcomes.to_csv("outcomes.csv", index=False)
    options = [*flags(**OPTIONS), "--outcomes=outcomes.csv", "--drop=who"]
    printed = cli("fit", "rows.csv", *options, "--output=card.json")
    assert "y = yes, of this who's last" in printed and "  over " in printed
    assert "%" in printed.partition("  over ")[2].split()[0]
    assert "who_rate" not in printed
    card = streamrules.load_rules("card.json")
    wanted = card.score_many(read(log, **OPTIONS).to_frame())

    def scores(table, *more):
        table.to_csv("new.csv", index=False)
        return pd.read_csv(io.StringIO(cli("predict", "card.json", "new.csv", *more)))

    assert_same(scores(log).score, wanted)
    log.to_csv("log.csv", index=False)
    assert_same(scores(rows[3000:], "--past=log.csv").score, wanted[3000:])
    assert_same(scores(log[::-1], "--sort").score, wanted[::-1])
    scored = scores(rows[3000:], "--past=rows.csv", "--outcomes=outcomes.csv", "--reasons=1")
    assert_same(scored.score, wanted[3000:])
    assert "of this who's last" in scored.reason_1.mode()[0]
    for table, cause in ((rows, "no row has an outcome"), (log, "as much time")):
        table[3000:].to_csv("new.csv", index=False)
        assert cause in cli.refuses("predict", "card.json", "new.csv")
    with pytest.raises(InputError, match="history of"):
        card.predict_one({"who": 3, "at": "2026-01-01"})
    rows.drop(columns="who").to_csv("new.csv", index=False)
    assert "missing column 'who'" in cli.refuses("predict", "card.json", "new.csv")


def test_what_it_cannot_do_is_named(monkeypatch):
    log = orders()
    for options, cause in [
        ({"time": None, "label_time": None}, "history= needs time="),
        ({"history": "shoop"}, "did you mean 'shop'"),
        ({"history": "y"}, "takes a key"),
        ({"id": None, "outcomes": log}, "give id="),
    ]:
        with pytest.raises(InputError, match=cause):
            counted(log, **options)
    with pytest.raises(InputError, match="name the class with positive="):
        counted(log.assign(y=log.y.mask(log.who == 1, "maybe").where(log.known.notna())))
    with pytest.raises(InputError, match="needs an id="):
        weigher(read(log, **OPTIONS, delay=5).recipe).to_sql("log")
    monkeypatch.setattr("streamrules.logs.history.ledger.MAX_KEYS", 10)
    with pytest.raises(InputError, match="'who' has more than 10 keys"):
        counted(log)


def test_a_key_is_offered_its_history():
    log = Bookings(length=2000, guests=3000, seed=1).to_frame().drop(columns="due")
    with pytest.warns(DataWarning, match=r"history=\['guest'\]"):
        read(log, id="id", time="time")
    assert (
        next(iter(Bookings(seed=1)))[0].items() < next(iter(Bookings(guests=9, seed=1)))[0].items()
    )
    log = Bookings(length=12_000, guests=1000, seed=1).to_frame()
    stream = read(log, id="id", time="time", label_time="due", history="guest", drop="guest")
    assert any("guest_rate" in name for name in fit_card(stream).features())


def test_a_study_reads_it_and_knows_its_files(tmp_path):
    rows, outcomes = apart(orders(2000))
    rows.to_csv(tmp_path / "rows.csv", index=False)
    outcomes.to_csv(tmp_path / "outcomes.csv", index=False)
    (tmp_path / "study.toml").write_text("""
        seeds = [0]
        [learners]
        scorecard = "scorecard"
        [streams.orders]
        file = "rows.csv"
        outcomes = "outcomes.csv"
        id = "id"
        time = "at"
        label_time = "known"
        history = ["shop", "who"]
        delay = "36h"
    """)
    direct = prequential(Scorecard(), read(orders(2000), **OPTIONS, delay="36h"))
    study = experiment(tmp_path / "study.toml", output=tmp_path / "out")
    assert study.table("accuracy").to_numpy().item() == direct.accuracy


@pytest.mark.parametrize("dialect", DIALECTS[:3])
def test_a_key_may_be_stored_as_a_float(dialect, request):
    log = orders(100).astype({"who": float})
    card = weigher(read(log, **OPTIONS).recipe)
    scored = select(request, dialect, log.assign(row=range(100)), card.to_sql("log", dialect))
    assert_same(scored.sort_values("row").prediction, card.predict_many(log))


def test_a_page_has_no_cut_that_a_busy_key_s_count_would_outgrow():
    random, n = np.random.default_rng(0), 6000
    shops = random.choice(["big", "small"], n, p=[0.8, 0.2])
    table = pd.DataFrame({"at": pd.date_range("2025", periods=n, freq="h"), "shop": shops})
    table["y"] = random.random(n) < np.where(table.groupby("shop").cumcount() > 1000, 0.6, 0.1)
    others = [name for name in NAMES[:7] if name != "shop_rows"]
    log = read(table, time="at", delay="1h", history=["shop"], drop=["shop", *others])
    assert "shop_rows" in fit_card(read(log.to_frame().drop(columns="due"), time="at")).features()
    assert all((test.value or 0) <= 100 for rule in fit_card(log) for test in rule.conditions)
