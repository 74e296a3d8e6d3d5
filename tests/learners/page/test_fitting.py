"""A card on one page, however it is asked for."""

import io
import json
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from river import checks
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.utils.estimator_checks import check_estimator

import streamrules
from evaluators import prequential
from streamrules import (
    DataWarning,
    InputError,
    OnePage,
    OnePageRegressor,
    Recipe,
    Scorecard,
    ScorecardRegressor,
    fit_card,
    read,
)
from streamrules.learners.page import constants
from streamrules.sklearn import CardClassifier, CardRegressor
from tests.databases import DIALECTS, select
from tests.payments import OPTIONS, flags, payments
from tests.samples import loans


def shoppers(n=8000, seed=0, strength=1.0):
    """Return rows and their true log odds: a valley, a step, a telling gap, and 60 shops."""
    random = np.random.default_rng(seed)
    age, debt = random.integers(18, 80, n), random.lognormal(7, 1, n).round(2)
    shop, hidden = random.integers(60, size=n), random.random(n) < 0.1
    risk = (age <= 25) + 0.8 * (age > 65) + (debt > 2000) * ~hidden + 2 * hidden
    risk = strength * (risk + 1.2 * (shop < 12) - (shop >= 54)) - 2.5
    columns = {"age": age, "debt": np.where(hidden, np.nan, debt), "shop": [f"s{i}" for i in shop]}
    columns |= {"noise": random.normal(size=n), "tint": random.choice(list("abcde"), n)}
    y = np.where(random.logistic(size=n) < risk, "bad", "good")
    return pd.DataFrame(columns).assign(y=y), risk


TABLE, RISK = shoppers()
NEW, NEW_RISK = shoppers(4000, seed=1)


@pytest.fixture(scope="module")
def fitted():
    return fit_card(TABLE)


def chances(card, table=NEW):
    return card.predict_proba_many(table)["bad"].to_numpy()


def content(card):
    return json.loads(replace(card, recipe=Recipe()).to_json())


def points_of(card, feature):
    return card.by_feature().query("feature == @feature").set_index("range")["points"]


def test_it_finds_the_true_lines_and_no_others(fitted):
    assert set(fitted.features()) == {"age", "debt", "shop"}
    assert points_of(fitted, "age").index.tolist() == ["up to 25", "over 25, up to 65", "over 65"]
    assert points_of(fitted, "debt").index.tolist() == ["up to 2000", "over 2000", "missing"]
    assert points_of(fitted, "debt").tolist() == pytest.approx([0, -29, -58], abs=6)
    best = roc_auc_score(NEW.y == "bad", NEW_RISK)
    assert roc_auc_score(NEW.y == "bad", chances(fitted)) > best - 0.01
    assert chances(fitted, TABLE).mean() == pytest.approx((TABLE.y == "bad").mean(), abs=0.004)


def test_its_rules_are_its_printed_lines(fitted):
    printed = [line for line in str(fitted).splitlines() if line.startswith("  ")][1:]
    assert len(printed) == fitted.n_lines == len(fitted) + 1  # "anything else" needs no rule.
    assert all(type(rule.outcome.points[0]) is int for rule in (fitted.fallback, *fitted))
    assert max(len(test.categories) for rule in fitted for test in rule.conditions) == 8
    for x, score in zip(NEW[:200].to_dict("records"), fitted.score_many(NEW), strict=False):
        base, *lines = fitted.lines_for(x)
        assert base == (None, "base", fitted.fallback.outcome.points[0])
        assert base.points + sum(line.points for line in lines) == score
        assert [line.feature for line in lines] == fitted.features()
        for line in lines:
            words = [*line.text.split(), f"{line.points:+}".replace("+0", "0")]
            assert words in [text.split()[:-1] for text in printed]


@settings(max_examples=12)
@given(st.integers(2, 14), st.integers(0, 99))
def test_it_keeps_to_its_budget(lines, seed):
    card = fit_card(shoppers(3000, seed, strength=2)[0], lines=lines)
    assert card.n_lines <= lines
    assert card.n_lines >= min(lines, 10) - 3


def test_the_order_of_columns_and_rows_plays_no_part(fitted):
    other = fit_card(read(TABLE.sample(frac=1, random_state=0).iloc[:, ::-1], "y"))
    assert other == fitted


@pytest.mark.parametrize("kind", ["common", "rare", "amounts", "weighted"])
def test_noise_gives_no_lines(kind):
    for seed in range(8):
        table, random = shoppers(3000, seed)[0], np.random.default_rng(seed + 100)
        y = random.random(3000) < (0.01 if kind == "rare" else 0.3)
        y = y * random.lognormal(0, 1.5, 3000) if kind == "amounts" else y
        w = random.integers(1, 1000, 3000) if kind == "weighted" else 1
        with pytest.warns(DataWarning, match="luck"):
            assert fit_card(read(table.assign(y=y, w=w), "y", weight="w")).n_lines == 0


def test_few_positives_bring_a_warning_and_a_shorter_card(fitted):
    with pytest.warns(DataWarning, match="only 4. rows of the class bad"):
        assert fit_card(TABLE[:200]).n_lines < fitted.n_lines / 2


def test_a_single_positive_is_named_in_the_singular():
    table = pd.DataFrame({"age": range(50), "y": ["bad"] + ["good"] * 49})
    with pytest.warns(DataWarning, match="there is only 1 row of the class bad to fit to"):
        fit_card(table)


def test_a_feature_that_stands_in_for_the_date_gets_no_points():
    random, n = np.random.default_rng(0), 20_000
    y = random.random(n) < np.where(np.arange(n) < n / 2, 0.1, 0.4)
    log = pd.DataFrame({"at": np.arange(n), "count": np.arange(n) + random.normal(0, 9, n), "y": y})
    assert fit_card(read(log, drop=["at"])).features() == ["count"]
    card = fit_card(read(log, time="at"))
    assert len(card) == 0
    assert card.predict_proba_one({})[True] == pytest.approx(0.38, abs=0.03)


def test_a_small_category_that_holds_a_rare_class_is_found():
    random = np.random.default_rng(0)
    kind = np.where(random.random(50_000) < 0.002, 0, random.integers(1, 150, 50_000))
    y = random.random(50_000) < np.where(kind == 0, 0.5, 0.001)
    card = fit_card(read(pd.DataFrame({"kind": kind, "y": y}), nominal=["kind"]))
    assert card.predict_proba_one({"kind": 0})[True] > 0.3 > 100 * card.predict_proba_one({})[True]


def test_a_sample_leaves_the_probabilities_right(monkeypatch):
    monkeypatch.setattr(constants, "MOST_ROWS", 3000)
    card = fit_card(TABLE)
    assert card.population.rows == len(TABLE)
    assert chances(card, TABLE).mean() == pytest.approx((TABLE.y == "bad").mean(), abs=0.01)
    assert points_of(card, "debt").tolist() == pytest.approx([0, -29, -58], abs=9)


def test_weights_count(fitted):
    heavy = TABLE.assign(w=np.where(TABLE.y == "bad", 2e-3, 1e-3))
    card = fit_card(read(heavy, "y", weight="w"))
    assert (fitted.score_many(NEW) - card.score_many(NEW)).mean() == pytest.approx(20, abs=2)


@pytest.mark.parametrize("way", [1, -1])
def test_a_direction_holds_for_the_points_and_the_answers(way, fitted):
    ages = pd.DataFrame({"age": range(100), "debt": 5.0, "shop": "s20"})
    stated = {"monotonic_cst": {"age": way}}
    for card in (fit_card(TABLE, **stated), fit_card(TABLE, like=fitted, **stated)):
        steps = way * np.diff(chances(card, ages))
        assert steps.min() >= 0 and steps.max() > 0


def test_of_ones_and_zeros_a_direction_is_about_the_ones_even_if_they_are_common():
    table = TABLE.assign(y=(TABLE.y == "good").astype(int))
    assert "debt" in fit_card(table, monotonic_cst={"debt": -1}).features()
    assert len(points_of(fit_card(table, monotonic_cst={"debt": 1}), "debt")) == 2


@pytest.mark.parametrize("size", [1e-5, 1.0, 1e6])
def test_a_number_is_predicted_in_its_own_units(size):
    y = size * (10 * RISK + np.random.default_rng(0).normal(size=len(RISK)))
    card = fit_card(TABLE.assign(y=y))
    assert r2_score(size * 10 * NEW_RISK, card.predict_many(NEW)) > 0.95
    x = NEW.iloc[0].to_dict()
    assert sum(line.points for line in card.lines_for(x)) == pytest.approx(card.predict_one(x))


def test_amounts_add_up_and_one_absurd_value_does_little_harm():
    random = np.random.default_rng(0)
    y = (TABLE.y == "bad") * random.lognormal(5, 1.2, len(TABLE))
    card = fit_card(TABLE.assign(y=y))
    assert card.predict_many(TABLE).sum() == pytest.approx(y.sum(), rel=0.02)
    y[5] = 1e12
    assert fit_card(TABLE.assign(y=y)).predict_many(TABLE).sum() < 1.5 * y.drop(5).sum()


def test_like_keeps_the_lines_and_fits_new_points(fitted):
    signed = fitted.scaled(500, 10, 40)
    card = fit_card(shoppers(seed=2, strength=0.5)[0], like=signed)
    assert [rule.conditions for rule in card] == [rule.conditions for rule in fitted]
    assert (card.combination, card.n_lines) == (signed.combination, fitted.n_lines)
    assert points_of(card, "debt").tolist() == pytest.approx([0, -29, -58], abs=12)
    unmet = fit_card(TABLE.dropna(), like=fitted)
    assert points_of(unmet, "debt")["missing"] == points_of(fitted, "debt")["missing"]


def test_like_takes_a_frozen_card_in_whole_points(card, applicants):
    X, y = loans()
    new = fit_card(X.assign(y=y), like=card.scaled())
    assert (
        np.corrcoef(new.score_many(applicants), card.scaled().score_many(applicants))[0, 1] > 0.97
    )


@pytest.mark.parametrize("timing", [{}, {"delay": "2d"}, {"delay": "3d", "otherwise": "fine"}])
def test_until_uses_only_what_was_known_then(timing):
    log, until = payments(3000), "2025-04-20"
    stream = read(log, **OPTIONS, **timing)
    card, table = fit_card(stream, until=until), stream.to_frame()
    known = (table.paid < until) & (table.due <= until)
    assert card.population.rows == known.sum()
    log.loc[~known & log.outcome.notna(), "outcome"] = "fraud"
    assert fit_card(read(log, **OPTIONS, **timing), until=until).to_json() == card.to_json()


def test_without_times_until_counts_rows():
    assert fit_card(read(TABLE, delay=100), until=5000).population.rows == 4900


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        (TABLE.assign(y=TABLE.tint), {}, "learn a Scorecard and `freeze`"),
        (TABLE.assign(y="good"), {}, "only the one class"),
        (TABLE, {"lines": 1}, "lines must be"),
        (TABLE, {"until": "2025-01-01"}, "needs the time of each row"),
        (TABLE, {"until": 0}, "no label is due"),
        (TABLE, {"scale": (600, 0, 20)}, "odds must be above 0"),
        (TABLE, {"monotonic_cst": {"agee": 1}}, "did you mean 'age'"),
        (TABLE, {"monotonic_cst": {"shop": 1}}, "have no order"),
    ],
)
def test_mistakes_are_named(source, options, words):
    with pytest.raises(InputError, match=words):
        fit_card(source, **options)


def test_reasons_are_points_lost_against_the_average_row(fitted):
    x = {"age": 20, "debt": 100.0, "shop": "s30"}
    ages = fitted.score_many(TABLE.assign(debt=100.0, shop="s30"))
    lost = ages.mean() - fitted.score_many(pd.DataFrame([x]))[0]
    assert fitted.reasons(x) == [("age", pytest.approx(lost, abs=0.02))]


def test_it_is_saved_and_edited_like_any_card(fitted, tmp_path):
    fitted.lines_for({})
    fitted.save(path := tmp_path / "card.json")
    for restored in (streamrules.load_rules(path), pickle.loads(pickle.dumps(fitted))):
        assert (restored.fingerprint, str(restored)) == (fitted.fingerprint, str(fitted))
    document = json.loads(path.read_text())
    neutral = next(rule for rule in document["rules"] if rule["text"] == "IF debt <= 2000")
    neutral["outcome"]["points"] = [7]
    path.write_text(json.dumps(document))
    assert ("debt", "up to 2000", 7) in streamrules.load_rules(path).lines_for({"debt": 1})


@pytest.mark.slow
@pytest.mark.parametrize("dialect", DIALECTS)
def test_sql_gives_its_scores(fitted, dialect, request):
    table = NEW[:200].assign(id=range(200))
    selected = select(request, dialect, table, fitted.to_sql("log", dialect, scores=True))
    assert selected.sort_values("id")["score"].tolist() == fitted.score_many(table).tolist()


def test_all_four_routes_give_the_same_card(fitted):
    X, y = TABLE.drop(columns="y"), TABLE.y
    assert content(CardClassifier(lines=30).fit(X, y).rules()) == content(fitted)
    for model in (OnePage(warmup=len(X)), Scorecard()):
        model.learn_many(X, y)
        assert content(model.freeze(lines=30)) == content(fitted)


def test_all_four_routes_give_the_same_card_for_a_number():
    X, y = TABLE.drop(columns="y"), RISK + np.random.default_rng(0).normal(0, 0.1, len(RISK))
    card = fit_card(X.assign(y=y), lines=12)
    assert card.n_lines <= 12 and r2_score(NEW_RISK, card.predict_many(NEW)) > 0.9
    assert content(CardRegressor(lines=12).fit(X, y).rules()) == content(card)
    for model in (OnePageRegressor(warmup=len(X)), ScorecardRegressor()):
        model.learn_many(X, y)
        assert content(model.freeze(lines=12)) == content(card)


def test_learners_give_the_same_card_from_rows_with_times():
    table = pd.concat([TABLE[:4000], shoppers(4000, seed=2, strength=2)[0]])
    stream = read(table.assign(at=range(len(table))), "y", time="at")
    card = fit_card(stream)
    assert card.fallback != fit_card(table).fallback  # It leans to the latest rows.
    for model in (OnePage(warmup=len(table)), Scorecard()):
        prequential(model, stream)
        assert model.freeze(lines=30).to_json() == card.to_json()


@pytest.mark.slow
@pytest.mark.parametrize("kind", [CardClassifier, CardRegressor])
def test_scikit_learns_checks(kind):
    check_estimator(kind(lines=30))


@pytest.mark.slow
@pytest.mark.parametrize("kind", [OnePage, OnePageRegressor])
def test_rivers_checks(kind):
    checks.check_estimator(kind(**next(kind._unit_test_params())))


def test_the_learner_answers_by_its_card_on_rows_and_blocks_and_after_saving(tmp_path):
    X, y = TABLE[:1500].drop(columns="y"), TABLE.y[:1500]
    by_row, by_block, expected = OnePage(), OnePage(), []
    for number, (x, label) in enumerate(zip(X.to_dict("records"), y, strict=True)):
        expected.append(by_row.predict_one(x))
        assert number % 50 or expected[-1] == by_row.rules().predict_one(x)
        by_row.learn_one(x, label)
        if number == 700:
            by_row.save(tmp_path / "m")
            by_row = streamrules.load(tmp_path / "m")
    assert by_block.predict_then_learn(X, y).predictions == expected
    assert by_block.rules() == by_row.rules() and 0 < by_row.rules().n_lines <= 30
    assert chances(by_row) == pytest.approx(chances(by_row.rules()))
    assert prequential(OnePage(), read(TABLE)).auc > 0.72
    with pytest.raises(InputError, match="freeze"):
        by_row.learn_one({}, "third")


def test_the_commands(cli, start, tmp_path):
    payments(4000).to_csv("log.csv", index=False)
    options = flags(**OPTIONS, delay="2d")
    assert "amount" in cli(
        "fit", "log.csv", *options, "--output=card.json", "--lines=8", "--rising=amount"
    )
    card = streamrules.load_rules("card.json")
    assert card.n_lines <= 8 and card.recipe.calendar == ("paid", "joined")
    assert card.population.rows == pytest.approx(0.8 * 0.85 * 4000, rel=0.05)
    cli("fit", "log.csv", "--like=card.json", "--holdout=0", "--output=new.json")
    new = streamrules.load_rules("new.json")
    assert (new.recipe, new.n_lines) == (card.recipe, card.n_lines)
    assert new.population.rows > card.population.rows
    assert "give one" in cli.refuses("fit", "log.csv", "--output=c", "--holdout=.1", "--until=2025")
    for learner in ("page", "scorecard"):
        cli("run", "log.csv", *options, "--learner", learner, "--save=m.model")
        cli("freeze", "m.model", "--lines=6", "--output=frozen.json")
        frozen = streamrules.load_rules("frozen.json")
        assert 0 < frozen.n_lines <= 6 and frozen.population.period[0].startswith("2025-01-30")
        first = pd.read_csv(io.StringIO(cli("predict", "m.model", "log.csv", "--explain"))).iloc[0]
        assert first["reasons"].startswith("base: ")
        reply = start().post(
            "/predict", json={"x": {"paid": frozen.population.period[1], "amount": 5}}
        )
        assert set(reply.json()["probabilities"]) == {"fine", "fraud"}
        for path in tmp_path.glob("m.model*"):
            path.unlink()


@pytest.mark.slow
def test_fit_compiles_nothing(tmp_path):
    code = "import sys; from streamrules.cli.app import main\n"
    code += "assert main(['fit', 'bookings:length=3000', '--output=c.json']) == 0\n"
    code += "assert not [name for name in sys.modules if 'learners.scorecard' in name]"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_freezing_a_page_warns_at_once_of_a_direction_for_no_feature():
    model = OnePage(monotonic_cst={"height": 1}, warmup=1000)
    model.learn_many(*loans(300))
    with pytest.warns(DataWarning, match="monotonic_cst names 'height'"):
        model.freeze()
