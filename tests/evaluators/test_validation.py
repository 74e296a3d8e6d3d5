import json
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn import metrics

import streamrules
from evaluators import prequential, validate
from evaluators.validation import run
from streamrules import IDRA, VFDR, InputError, Scorecard, fit_card, read
from streamrules.measures.scored import Scored, stretches_of
from tests.payments import flags

LOG = {"id": "id", "time": "at", "target": "y"}
COSTS = {0: {"call": 5, "leave": 0}, 1: {"call": 5, "leave": 40}}


def loans(n=8000, seed=0, start="2025-01-01", debt=1.0, base=-2.0):
    random = np.random.default_rng(seed)
    log = pd.DataFrame({"id": np.arange(n) + seed * n})
    log["at"] = pd.Timestamp(start) + pd.to_timedelta(np.arange(n) * 10, "min")
    log["age"], log["debt"] = random.integers(18, 80, n), random.normal(size=n).round(2)
    log["shop"] = random.choice(["north", "south", "west", "kiosk"], n, p=[0.5, 0.3, 0.195, 0.005])
    risk = base + debt * log.debt + 0.9 * (log.age < 30) + 0.7 * (log.shop == "south")
    return log.assign(y=(random.logistic(size=n) < risk).astype(int))


def later(**changes):
    return loans(seed=1, start="2025-06-01", **changes)


@pytest.fixture(scope="module")
def card():
    return fit_card(read(loans(), **LOG))


def kinds(result):
    return {(finding.kind, finding.feature) for finding in result.findings}


def test_two_classes_agree_with_scikit_learn(card):
    log = later().assign(w=lambda log: log.age / 10)
    result = validate(card, log, weight="w")
    p, said, how = card.predict_proba_many(log)[1], card.predict_many(log), {"sample_weight": log.w}
    false, true, _ = metrics.roc_curve(log.y, p, **how)
    expected = {
        "auc": metrics.roc_auc_score(log.y, p, **how),
        "gini": 2 * metrics.roc_auc_score(log.y, p, **how) - 1,
        "ks": (true - false).max(),
        "average_precision": metrics.average_precision_score(log.y, p, **how),
        "log_loss": metrics.log_loss(log.y, p, **how),
        "brier": metrics.brier_score_loss(log.y, p, **how),
        "accuracy": metrics.accuracy_score(log.y, said, **how),
        "balanced_accuracy": metrics.balanced_accuracy_score(log.y, said, **how),
        "kappa": metrics.cohen_kappa_score(log.y, said, **how),
        "f1": metrics.f1_score(log.y, said, **how),
    }
    assert {name: getattr(result, name) for name in expected} == pytest.approx(expected)
    assert all(low < result.measures[name] < high for name, (low, high) in result.intervals.items())
    assert (result.rows, result.fingerprint, result.findings) == (8000, card.fingerprint, ())
    assert result.bands.rows.sum() == result.periods.rows.sum() == 8000


def test_the_measures_are_those_of_a_run(card):
    class Fixed(streamrules.VFDR):
        def run_batch(self, batch, pauses=(), on_pause=None):
            for _ in pauses:
                on_pause()
            shares = card.predict_proba_many(pd.DataFrame(list(batch.test.features()))).to_numpy()
            return streamrules.Answers(card.classes, shares.argmax(axis=1), shares)

    run, result = prequential(Fixed(), read(later(), **LOG)), validate(card, later())
    for name in result.measures.keys() - {"gini", "kappa_t", "kappa_m"}:
        assert getattr(run, name) == pytest.approx(result.measures[name], abs=1e-3), name


@pytest.mark.parametrize("learner", [Scorecard, VFDR, IDRA])
def test_many_classes_and_any_saved_model(learner, tmp_path):
    def graded(log):
        return log.assign(y=np.array(list("abc"))[log.y + (log.age > 50)])

    prequential(model := learner(), read(graded(loans(3000)), **LOG))
    model.save(path := tmp_path / "m")
    log = graded(later(n=600))
    result, shares = validate(path, log), model.predict_proba_many(log)
    assert result.accuracy == pytest.approx((model.predict_many(log) == log.y).mean())
    given = shares.to_numpy()[np.arange(600), shares.columns.get_indexer(log.y)].clip(1e-15)
    assert result.log_loss == pytest.approx(-np.log(given).mean())
    assert validate(model, log, positive="c").auc == pytest.approx(
        metrics.roc_auc_score(log.y == "c", shares["c"]), abs=0.002
    )
    assert len(result.lines) and "Share right" in result.to_html()


def test_a_number():
    def amounts(log):
        return log.assign(y=1e5 + 100 * log.debt + 50 * log.y + 0.5)

    card, log = fit_card(read(amounts(loans()), **LOG)), amounts(later())
    result = validate(card, log, segment=["shop"], against="boosting", since="2025-07-01")
    log = log[log["at"] >= "2025-07-01"]
    said = card.predict_many(log)
    assert result.mae == pytest.approx(metrics.mean_absolute_error(log.y, said))
    assert result.r2 == pytest.approx(metrics.r2_score(log.y, said))
    assert result.rmse == pytest.approx(metrics.mean_squared_error(log.y, said) ** 0.5)
    assert result.comparison.other["r2"] > 0.9 and result.cutoffs.empty
    assert ("calibration", None) in kinds(validate(card, log.assign(y=log.y + 50)))


@pytest.mark.parametrize("daily_luck", [0, 0.6])
def test_intervals_cover_the_truth(daily_luck):
    def measured(random, n_days):
        days, x = np.repeat(np.arange(n_days), 60), random.normal(size=n_days * 60).round(1)
        level, slope = random.normal(0, daily_luck, (2, n_days))[:, days]
        truths = (random.logistic(size=len(x)) < (1 + slope) * x + level - 1.5).astype(int)

        def judged(log_odds):
            p = special.expit(log_odds - 1.5)
            scored = Scored(truths.astype(float), p, np.ones(len(x)), stretches_of(days))
            return scored, scored.class_measures(truths, (p > 0.5) * 1, np.c_[1 - p, p], 1)

        scored, estimates = judged(x)
        _, of_rival = judged(x + np.sin(9 * x))
        return scored, estimates | {"gap": estimates["auc"] - of_rival["auc"]}

    random = np.random.default_rng(0)
    truth, runs = measured(random, 15_000)[1], [measured(random, 40) for _ in range(300)]
    for name in ("auc", "log_loss", "average_precision", "positive_rate", "accuracy", "ks", "gap"):
        low, high = np.transpose(
            [scored.interval(name, estimates[name]) for scored, estimates in runs]
        )
        assert 0.9 <= ((low <= truth[name].value) & (truth[name].value <= high)).mean() <= 0.99, (
            name
        )


def test_only_settled_rows_count_and_overlap_is_named(card):
    log = later().assign(known=lambda log: log["at"] + pd.Timedelta(days=10))
    result = validate(card, log, label_time="known", since="2025-06-11", until="2025-07-01")
    assert (result.rows, result.unsettled) == (1441, 1439)
    assert "8,000 of these rows" in validate(card, loans()).findings[0].text
    plain = loans().drop(columns=["id", "at"])
    assert kinds(validate(fit_card(plain), plain)) == {("overlap", None)}
    assert kinds(validate(fit_card(plain, until=6000), plain, since=6000)) == set()
    with pytest.raises(InputError, match="no row there has a settled outcome"):
        validate(card, log, since="2030-01-01")
    with pytest.raises(InputError, match=r"but the rows have .*'yes'"):
        validate(card, later().assign(y=lambda log: log.y.map({0: "no", 1: "yes"})))


def test_cutoffs_capacity_and_money(card):
    log = later()
    result, scores = validate(card, log, costs=COSTS, capacity="20/1d"), card.score_many(log)
    chosen = scores.groupby(log["at"].dt.date).rank(method="first") <= 20
    cutoff = result.cutoffs.iloc[12]
    for line, flagged in ((cutoff, scores <= cutoff.cutoff), (result.cutoffs.iloc[-1], chosen)):
        caught = log.y[flagged].sum()
        assert [line.flagged, line.precision, line.recall, line.cost] == pytest.approx(
            [
                flagged.mean(),
                caught / flagged.sum(),
                caught / log.y.sum(),
                5 * flagged.sum() + 40 * (log.y.sum() - caught),
            ]
        )
    assert result.fixed_cost == pytest.approx(cutoff.fixed_cost) == min(5 * 8000, 40 * log.y.sum())
    assert result.cutoffs.cost.min() <= result.cost + 1e-6 < result.fixed_cost
    assert result.fingerprint == result.summary.card.fingerprint != card.fingerprint
    run = prequential(IDRA(), read(log, **LOG), costs=COSTS)
    assert run.fixed_cost == pytest.approx(result.fixed_cost)
    with pytest.raises(InputError, match="must be like 200/1d"):
        validate(card, log, capacity="200")


def test_segments_need_not_be_features():
    card = fit_card(read(loans(), **LOG, drop=["shop"]))
    log = later()
    result = validate(card, log, segment=["shop", "debt"])
    table = result.segments.query("segment == 'shop'").set_index("value")
    assert table.too_small.to_dict() == {
        "north": False,
        "south": False,
        "west": False,
        "kiosk": True,
    }
    south = log[log.shop == "south"]
    flagged = card.predict_many(south) == 1
    assert table.loc[
        "south", ["rows", "true_rate", "auc", "flagged", "false_alarms", "misses"]
    ].tolist() == pytest.approx(
        [
            len(south),
            south.y.mean(),
            metrics.roc_auc_score(south.y, -card.score_many(south)),
            flagged.mean(),
            flagged[south.y == 0].mean(),
            1 - flagged[south.y == 1].mean(),
        ]
    )
    assert table.flagged_ratio[~table.too_small].max() == 1
    assert len(result.segments) == 4 + 5
    assert any("where shop is south, it predicts" in finding.text for finding in result.findings)
    with pytest.raises(InputError, match="unknown segment column 'shops'"):
        validate(card, log, segment="shops")


def test_lines_then_and_now(card):
    table, before = validate(card, later()).lines, loans()
    assert len(table) == card.n_lines and table.holds.all()
    south, rows = table[table.line == "south"].iloc[0], before.shop == "south"
    assert [south.share_then, south.rate_then] == pytest.approx(
        [rows.mean(), before.y[rows].mean()], abs=1e-4
    )
    for _, lines in table.groupby("feature"):
        assert lines.share_then @ lines.rate_then == pytest.approx(before.y.mean(), abs=1e-3)
    weak = validate(card, later(debt=0, base=-1.7))
    assert kinds(weak) - {("calibration", None)} == {
        ("weak_line", "debt"),
        ("group", "debt"),
        ("stale", None),
    }
    failed = weak.lines[~weak.lines.holds]
    n_named = sum(finding.kind == "weak_line" for finding in weak.findings)
    assert n_named == (failed.points != 0).sum() < len(failed)
    assert kinds(validate(card, later(base=-1))) == {("calibration", None)}
    assert ("shift", "age") in kinds(validate(card, later().assign(age=np.nan)))
    assert ("no_skill", None) in kinds(validate(card, later().assign(y=loans().y)))


def test_against_another_card_or_boosting(card):
    other = fit_card(
        read(loans(), **LOG, drop=["debt"], history=["shop"], calendar=["at"], delay="1d"), lines=6
    )
    log = later()
    table = validate(card, log, against=other).comparison
    assert table.other["auc"] == pytest.approx(validate(other, log).auc, abs=0.01)
    assert 0 < table.low["auc"] < table.difference["auc"] < table.high["auc"]
    assert ("rival", None) in kinds(validate(other, log, against=card))
    assert validate(card, log, against=card).comparison.difference.abs().max() == 0
    assert validate(card, log, against="boosting", past=loans()).comparison.other[
        "auc"
    ] == pytest.approx(table.card["auc"], abs=0.02)
    with pytest.raises(InputError, match="boosting needs earlier rows"):
        validate(card, log, against="boosting")


LEAKS = {
    "other words": lambda log, noise: log.y.map({0: "paid", 1: "lost"}),
    "an amount": lambda log, noise: log.y * 3 + noise,
    "filled for some": lambda log, noise: noise.where((log.y == 1) & (noise > 0)),
    "filled for the rest": lambda log, noise: noise.where(log.y == 0),
    "zero for most": lambda log, noise: (log.y * noise).clip(0),
}


@pytest.mark.parametrize("how", LEAKS)
def test_a_leak_is_named_in_a_run_too(how, card):
    log = later()
    log["extra"] = LEAKS[how](log, pd.Series(np.random.default_rng(0).normal(size=len(log))))
    for result in (validate(card, log), prequential(IDRA(), read(log, **LOG))):
        assert {feature for kind, feature in kinds(result) if kind == "leak"} == {"extra"}


@pytest.mark.parametrize("name", ["returns", "incidents", "inspections", "loans", "noshow"])
def test_real_logs_have_no_leak_until_one_is_added(name, data):
    options = json.loads((data / "logs/logs.json").read_text())[name]
    log = pd.read_csv(data / f"logs/{name}.csv.gz")
    card = fit_card(read(log, **options))
    assert not {"leak", "duplicate"} & {finding.kind for finding in validate(card, log).findings}
    assert ("leak", "extra") in kinds(validate(card, log.assign(extra=log.id.where(log.y == 1))))


def test_copies_are_named(card):
    random = np.random.default_rng(0)
    noise = pd.DataFrame(random.normal(size=(600, 3))).assign(
        id=range(600), y=random.integers(2, size=600)
    )
    copies = pd.concat([noise] * 4).sample(frac=1, random_state=0)
    assert (
        "1,800 of 2,400 rows repeat" in prequential(IDRA(), read(copies, id="id")).findings[0].text
    )
    assert ("duplicate", None) in kinds(prequential(IDRA(), read(copies, drop="id")))
    assert kinds(prequential(IDRA(), read(loans()[["age", "shop", "y"]]))) <= {
        ("calibration", None)
    }
    assert ("duplicate", "id") in kinds(validate(card, later().assign(id=lambda log: log.id // 2)))


def test_many_rows_are_sampled(card, monkeypatch):
    whole = validate(card, log := later(n=30_000))
    monkeypatch.setattr(run, "MOST_ROWS", 8000)
    result = validate(card, log)
    assert result.rows == 30_000 and result.positive_rate == pytest.approx(whole.positive_rate)
    assert result.intervals["auc"][0] < whole.auc < result.intervals["auc"][1]
    assert "estimated from a random" in str(result)


def test_the_commands(cli):
    loans().assign(shop=lambda log: log.shop.replace("west", "NA")).to_csv("log.csv", index=False)
    with warnings.catch_warnings(action="always"):
        printed = cli(
            "fit",
            "log.csv",
            *flags(**LOG),
            "--output=card.json",
            "--report=r.html",
            "--segment=shop",
        )
    card = streamrules.load_rules("card.json")
    assert f"Validation of the card {card.fingerprint}" in printed and "1,600 rows" in printed
    with open("r.html") as file:  # noqa: PTH123
        html = file.read()
    assert card.fingerprint in html and html.count(">Signature<") == 1 and "is kept as text" in html
    document = json.loads(
        cli("validate", "card.json", "log.csv", "--since=2025-02-14 10:40", "--json")
    )
    assert (document["fingerprint"], document["rows"]) == (card.fingerprint, 1600)
    assert f"{document['auc']:.3f}" in printed and len(document["intervals"]["auc"]) == 2
    assert "uses that file" in cli.refuses("validate", "card.json", "log.csv", "--report=card.json")
    loans().assign(extra=lambda log: log.y).to_csv("log.csv", index=False)
    document = json.loads(
        cli("run", "log.csv", *flags(**LOG), "--learner=idra", "--json", "--report=r.html")
    )
    first = document["findings"][0]
    assert first | {"text": ""} == {"kind": "leak", "feature": "extra", "text": ""}


LONG = "Länge_des_Arbeitsverhältnisses_beim_derzeitigen_Arbeitgeber_in_vollen_Monaten"
SCRIPTS = ["東京都渋谷区", "서울특별시", "नई दिल्ली", "กรุงเทพมหานคร", f"{LONG} one", f"{LONG} two"]
_FAULTS = """() => {
    const faults = [];
    if (document.documentElement.scrollWidth > innerWidth) faults.push("the page is too wide");
    for (const table of document.querySelectorAll(".wide"))
        if (table.scrollWidth > table.clientWidth + 1) faults.push(`hidden: ${table.innerText}`);
    for (const cell of document.querySelectorAll("td, th")) {
        const range = document.createRange();
        range.selectNodeContents(cell);
        const lines = new Set([...range.getClientRects()].map(box => Math.round(box.top))).size;
        if (lines > 2 && cell.innerText.length < 4 * lines) faults.push(`split: ${cell.innerText}`);
    }
    for (const text of document.querySelectorAll("svg text")) {
        const box = text.getBoundingClientRect();
        if (box.left < 0 || box.right > innerWidth) faults.push(`cut off: ${text.textContent}`);
    }
    return faults;
}"""


@pytest.mark.parametrize("n_classes", [0, 2, 6, 12])
def test_reports_fit_a_phone_a_desk_and_paper(n_classes, page, tmp_path):
    log = loans(5000).rename(columns={"debt": LONG})
    log["shop"] = np.array(SCRIPTS)[log.age % 6]
    value = log[LONG] + log.age % 6 + stats.norm.rvs(size=5000, random_state=0)
    names = [f"{SCRIPTS[n % 6][:30]} {n}" for n in range(n_classes)]
    log["y"] = pd.qcut(value, n_classes, labels=names).astype(str) if n_classes else value * 1e-5
    model = Scorecard() if n_classes else streamrules.ScorecardRegressor()
    run = prequential(model, read(log[:4000], **LOG), history=True)
    card = model.freeze(lines=30 if n_classes < 3 else None)
    with warnings.catch_warnings(action="error", category=UserWarning):
        run.report(tmp_path / "run.html")
    validate(card, log[4000:], segment=["shop", LONG]).report(tmp_path / "validation.html")
    for name in ("run", "validation"):
        page.goto((tmp_path / f"{name}.html").as_uri())
        assert page.locator("svg text").count() > 10
        for width, media in ((375, "screen"), (1280, "screen"), (672, "print")):
            page.set_viewport_size({"width": width, "height": 800})
            page.emulate_media(media=media)
            assert page.evaluate(_FAULTS) == [], (name, width)
    assert page.locator("#summary").bounding_box()["height"] < 950


def test_a_model_with_a_history_is_measured_by_a_dropped_column():
    model = Scorecard()
    prequential(model, read(loans(2000), **LOG, drop=["shop"], history=["age"], delay="1d"))
    result = validate(model, later(n=2000), segment=["shop"])
    assert set(result.segments.value) == {"north", "south", "west", "kiosk"}
    assert result.measures == validate(model, later(n=2000)).measures
