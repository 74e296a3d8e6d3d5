"""A card follows its design after every kind of fit, and on every route."""

import functools
import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import streamrules
from streamrules import DataWarning, InputError, fit_card, load_rules, read, validate
from streamrules.fitting import CardFit, brief_of
from streamrules.rules.design import Capacity
from streamrules.serving.database import Database
from streamrules.serving.store import jobs
from tests import databases

OPTIONS = {"id": "id", "time": "at", "target": "y", "delay": "1d", "missing": ["999"]}
OPTIONS |= {"calendar": ["at"], "history": ["client"], "drop": ["client"]}
JOBS = ["cook", "clerk", "nurse", "pilot", "smith"]
HOSTILE = "<b>o'hara\" -- %s"


@functools.cache
def applications(seed=0, debt=1.0, start="2025-01-06", n=5000):
    random = np.random.default_rng(seed)
    at = pd.Timestamp(start) + pd.to_timedelta(np.sort(random.integers(0, 60 * 1440, n)), "min")
    table = pd.DataFrame({"id": np.arange(n) + seed * n, "at": at.astype(str)})
    table["client"] = random.integers(0, 900, n).astype(str)
    table["debt"] = random.gamma(2, 10, n).round(1)
    table["age"] = random.integers(18, 80, n).astype(float)
    table["job"] = random.choice(JOBS, n)
    table["shoe"] = random.integers(35, 47, n)
    risk = debt * (table.debt - 20) / 15 - (table.age - 45) / 25 + (table.job == "cook")
    risk += 1.5 * (table.client.astype(int) % 6 == 0) + 0.7 * (at.day_of_week == 6)
    codes = random.choice([0, -9999, -8888, 999], n, p=[0.85, 0.05, 0.05, 0.05])
    risk = np.select([codes == -9999, codes == -8888], [2.0, -2.0], risk)
    table["y"] = np.where(random.logistic(size=n) < risk - 2, "bad", "good")
    table["age"] = table.age.mask(codes != 0, codes).mask(random.random(n) < 0.04)
    return table


def log(**options):
    return read(applications(**options), **OPTIONS)


def drawn_design(seed):
    random = np.random.default_rng(seed)

    def some(**parts):
        return {key: part for key, part in parts.items() if random.random() < 0.6}

    debt_cuts = sorted(random.choice([5, 10, 15, 25, 40, 500], 3, replace=False).tolist())
    features = some(
        debt=some(name=f"Debt {HOSTILE}", direction="rising", cuts=debt_cuts),
        age={"cuts": [30, 50]} | some(special=[-9999, 40], points=[-15, 5, 10], missing=35),
        job={"groups": [["cook"], ["nurse", "clerk"]]} | some(points=[-30, 7], missing="apart"),
        shoe={"keep": True} | some(direction=str(random.choice(["rising", "falling"]))),
    )
    rules = some(
        harsh={"when": [["job", "=", "pilot"], ["debt", ">", 30]], "points": -200},
        mild={"when": [["job", "in", ["cook", "smith"]]], "points": -5},
        young={"when": [["age", "<", 21], ["age", "!=", -9999]], "decision": f"ask {HOSTILE}"},
    )
    limit = {"up_to": 500} if seed % 2 else {"capacity": "10/1d"}
    decisions = [{"name": "refuse", **limit}, {"name": "grant"}]
    return {"features": features, "rules": list(rules.values())} | some(
        outcome=f"it defaults {HOSTILE}", ban=["client"], decisions=decisions
    )


def points_of(card, feature, values):
    lines = (card.lines_for({**USUAL, feature: value}) for value in values)
    return [next(line.points for line in each if line.feature == feature) for each in lines]


USUAL = {"at": "2025-03-03 12:00:00", "debt": 20, "age": 45, "job": "clerk", "shoe": 40}
USUAL |= dict.fromkeys(streamrules.Recipe(history=["client"]).history_features, 0.0)


def check_follows(card, design, **population):
    assert card.design == design
    ranges = card.by_feature()
    for name, chosen in design["features"].items():
        if chosen.keys() & {"keep", "cuts", "groups"}:
            assert (ranges.feature == name).sum() > 1
        if "cuts" in chosen:
            assert ranges[ranges.feature == name].high.dropna().tolist() == [
                *chosen["cuts"],
                np.inf,
            ]
        if "direction" in chosen and name in card.features():
            steps = np.diff(points_of(card, name, np.arange(0, 600, 0.5)[::7]))
            assert (steps * (1 if chosen["direction"] == "falling" else -1) >= 0).all()
        if "points" in chosen:
            values = [25, 45, 60] if name == "age" else ["cook", "clerk"]
            assert points_of(card, name, values) == chosen["points"]
        if chosen.get("missing") == 35:
            assert len({*points_of(card, name, [None, 35])}) == 1
        for code in chosen.get("special", ()):
            assert f"exactly {code}" in ranges[ranges.feature == name].range.tolist()
        assert chosen.get("name", "") in str(card) or name not in card.features()
    rules = {rule["when"][0][1]: rule for rule in design["rules"]}
    for operator, x in {"=": {"job": "pilot", "debt": 31}, "in": {"job": "smith"}}.items():
        policy = [line.points for line in card.lines_for(USUAL | x) if line.text.startswith("IF")]
        assert policy == [rules[operator]["points"]] if operator in rules else not policy
    assert card.predict_one(USUAL | {"age": 20}).startswith("ask") == ("<" in rules)
    assert not card.predict_one(USUAL | {"age": 21}).startswith("ask")
    assert ("ban" not in design) or not any(str(n).startswith("client") for n in card.features())
    if "decisions" in design:
        rows = applications(seed=5, **population).query("not age < 21")
        (cutoff,) = card.cutoffs
        assert cutoff == design["decisions"][0].get("up_to", cutoff)
        is_low = card.score_many(rows, short_history=True) <= cutoff
        assert (card.predict_many(rows, short_history=True) == "refuse").equals(is_low.rename())
        assert "up_to" in design["decisions"][0] or 5 < is_low.sum() / 60 < 12


def sent(rows):
    return [
        {"id": x["id"], "x": x}
        for x in json.loads(rows.drop(columns="y").to_json(orient="records"))
    ]


@pytest.mark.parametrize("seed", range(8))
def test_a_drawn_design_holds_after_every_fit(start, tmp_path, seed):
    design = drawn_design(seed)
    check_follows(card := fit_card(log(), design=design), design)

    card.save(tmp_path / "card.json")
    check_follows(loaded := load_rules(tmp_path / "card.json"), design)
    assert (loaded.fingerprint, loaded.to_json()) == (card.fingerprint, card.to_json())

    turned = applications(seed=1, debt=-1.0, start="2025-03-10")
    reviewed = fit_card(turned, like=loaded)
    check_follows(reviewed, design, debt=-1.0)
    assert [rule.conditions for rule in sorted(reviewed, key=str)] == [
        r.conditions for r in sorted(card, key=str)
    ]

    again = fit_card(log(), design=card.to_design())
    assert {(line.feature, line.words) for line in again._scorer.lines} == {
        (line.feature, line.words) for line in card._scorer.lines
    }

    client, later = start(card, store={}), applications(seed=2, start="2025-03-10")
    answers = client.post("/predict", json=sent(later)).json()
    assert [answer["prediction"] for answer in answers] == card.predict_many(
        later.drop(columns="y").assign(y=None), short_history=True
    ).tolist()
    client.post("/outcomes", json=later[["id", "y"]].to_dict("records")).raise_for_status()
    client.post("/predict", json={"x": {"at": "2025-05-12 00:00:00"}}).raise_for_status()
    with Database.snapshot(client.service.store.path) as database:
        (tmp_path / "next.json").write_text(jobs.refit(database))
    check_follows(load_rules(tmp_path / "next.json"), design)


FULL = {
    "outcome": "the loan goes bad",
    "features": {
        "debt": {"name": HOSTILE},
        "client_rows": {"cuts": [0, 3]},
        "client_rate_3": {"cuts": [0, 0.5]},
        "at_weekday": {"cuts": [4, 5]},
    },
    "only": ["debt", "age", "job", "client_rows", "client_rate_3", "at_weekday"],
    "rules": [
        {"when": [["job", "=", "Pilot"], ["debt", ">=", 30]], "points": -200},
        {"when": [["age", "<", 21], ["age", ">", 0]], "decision": "ask"},
        {"when": [["job", "!=", "cook"], ["debt", ">", 45]], "decision": "refuse"},
    ],
    "decisions": [
        {"name": "refuse", "up_to": 490},
        {"name": "ask", "up_to": 520},
        {"name": "grant"},
    ],
}


@functools.cache
def full_card():
    return fit_card(log(), design=FULL)


def awkward_rows():
    rows = applications(seed=3).copy()
    rows.loc[::9, "job"], rows.loc[::11, "job"], rows.loc[::13, "client"] = "monk", None, None
    rows.loc[::17, "debt"], rows.loc[::19, "debt"], rows.loc[::23, "debt"] = None, 999, 30
    return rows


class Clerk:
    """Scores rows by hand, knowing only the text of a sheet and what its titles refer to."""

    DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()  # noqa: SIM905

    def __init__(self, sheet):
        _, *tables, self.notes = sheet.split("\n\n")
        self.base = int(re.search(r"^base +(\S+)", sheet, re.M)[1])
        self.tables = {
            title: [
                re.fullmatch(r"  (.*?) +([-+]?\d+)(?: +[\d.]+%)?", line).groups() for line in lines
            ]
            for title, *lines in map(str.splitlines, tables)
        }
        self.code = float(re.search(r"A value of (\d+) counts as missing", self.notes)[1])
        self.delay = pd.Timedelta(days=int(re.search(r"its row is (\d+)d old", self.notes)[1]))

    def cells(self, row, earlier):
        cells = {HOSTILE: row.debt, "age": row.age, "job": row.job}
        cells = {title: None if pd.isna(v) or v == self.code else v for title, v in cells.items()}
        theirs = earlier[(earlier.client == row.client) & (earlier["at"] < row.at)]
        known = theirs[pd.to_datetime(theirs["at"]) + self.delay <= pd.Timestamp(row.at)].y[-3:]
        for title in self.tables:
            if title.endswith("earlier rows"):
                cells[title] = None if pd.isna(row.client) else len(theirs)
            elif title.endswith("last 3 outcomes"):
                cells[title] = 100 * (known == "bad").mean() if len(known) else None
        return cells | {"at_weekday": pd.Timestamp(row.at).day_name()}

    def applies(self, words, cell):
        if cell is None:
            return bool(re.search(r"missing|no history|no client given|anything else", words))
        if cell in self.DAYS:
            first, last = (self.DAYS.index(words.split()[end]) for end in (0, -1))
            return first <= self.DAYS.index(cell) <= last
        if isinstance(cell, str):
            return cell in re.split(", | or ", words) or "anything else" in words
        words, _, excluded = words.replace("%", "").split(", or ")[0].partition(", but not ")
        if exact := re.fullmatch(r"(?:exactly )?(-?[\d.]+)", words):
            return cell == float(exact[1])
        low, high = (re.search(rf"{end} (-?[\d.]+)", words) for end in ("over", "up to"))
        is_inside = (not low or cell > float(low[1])) and (not high or cell <= float(high[1]))
        return (low or high) and is_inside and f"{cell:g}" not in excluded.split(" or ")

    def holds(self, test, cells):
        title, operator, value = test.rsplit(" ", 2)
        if (cell := cells[title]) is None:
            return False
        value = value if isinstance(cell, str) else float(value)
        ways = {"=": "__eq__", "!=": "__ne__", "<": "__lt__", ">": "__gt__", ">=": "__ge__"}
        return getattr(cell, ways[operator])(value)

    def answer(self, cells):
        score, ruled = self.base, []
        for title, lines in self.tables.items():
            if title != "policy":
                met = [pair for pair in lines if self.applies(pair[0], cells[title])]
                ((_, points),) = [p for p in met if "anything else" not in p[0]] or met or [("", 0)]
                score += int(points)
        for words, points in self.tables["policy"]:
            tests, decision = re.fullmatch(
                r"IF (.*?)(?: THEN (\w+), whatever the score)?", words
            ).groups()
            if all(self.holds(test, cells) for test in tests.split(" AND ")):
                score, ruled = score + int(points), [*ruled, decision]
        bands = re.findall(r"(\w+) up to (\d+)", self.notes)
        by_score = [name for name, cutoff in bands if score <= int(cutoff)]
        top = re.search(r"above that (\w+)", self.notes)[1]
        return score, next(filter(None, [*ruled, *by_score, top]))


def test_the_sheet_alone_gives_the_score_and_the_decision(cli):
    full_card().save("card.json")
    (rows := awkward_rows()).to_csv("rows.csv", index=False)
    scored = pd.read_csv(io.StringIO(cli("predict", "card.json", "rows.csv")))
    clerk, chosen = Clerk(cli("rules", "card.json")), rows[::12]
    by_hand = [clerk.answer(clerk.cells(row, rows)) for row in chosen.itertuples()]
    assert by_hand == list(zip(scored.score[::12], scored.prediction[::12], strict=True))
    assert {decision for _, decision in by_hand} == {"refuse", "ask", "grant"}
    assert {"exactly -9999", "exactly -8888"} <= {words for words, _ in clerk.tables["age"]}


@pytest.mark.parametrize("dialect", databases.DIALECTS)
@pytest.mark.parametrize("kind", ["designed", "frozen"])
def test_sql_gives_the_decisions_and_the_reasons_of_predict(
    request, cli, card, applicants, dialect, kind
):
    card, rows = (
        (full_card(), awkward_rows()[:600]) if kind == "designed" else (card.scaled(), applicants)
    )
    card.save("card.json")
    rows.to_csv("rows.csv", index=False)
    wanted = pd.read_csv(
        io.StringIO(cli("predict", "card.json", "rows.csv", "--reasons=3", "--short-history"))
    )
    query = cli(
        "rules",
        "card.json",
        "--format=sql",
        "--table=log",
        f"--dialect={dialect}",
        "--scores",
        "--reasons=3",
    )
    got = databases.select(
        request, dialect, rows.assign(place=range(len(rows))), query.rstrip(";\n")
    )
    got = got.sort_values("place", ignore_index=True)
    for name in ("prediction", "reason_1", "reason_2", "reason_3"):
        assert got[name].fillna("").tolist() == wanted[name].fillna("").tolist()
    for name in ("score", "reason_1_points", "reason_3_points"):
        np.testing.assert_allclose(got[name].astype(float), wanted[name], atol=1e-9)
    assert kind == "frozen" or {HOSTILE, f"IF job = pilot AND {HOSTILE} >= 30"} <= {*got.reason_1}


def test_the_design_reaches_the_evidence_the_service_and_why(start, cli):
    card, rows = full_card(), applications(seed=4, start="2025-03-10")
    costs = {
        "bad": {"refuse": 0, "ask": 3, "grant": 10},
        "good": {"refuse": 2, "ask": 1, "grant": 0},
    }
    result = validate(card, rows, costs=costs, against=fit_card(log()))
    decided = card.predict_many(rows)
    assert (
        dict(zip(result.decisions.decision, result.decisions.rows, strict=True))
        == decided.value_counts().to_dict()
    )
    assert result.cost == pytest.approx(
        sum(costs[y][d] for y, d in zip(rows.y, decided, strict=True))
    )
    assert result.fingerprint == card.fingerprint
    for page in (result.to_html(), card.to_html(), result._repr_html_(), str(result)):
        assert "the loan goes bad" in page
        assert "y = bad" not in page
        assert "<b>o" not in page or page == str(result)
    assert len(result.plot().axes) == 4

    client = start(card, store={})
    x = {"at": "2025-03-09 10:00:00", "client": "7", "debt": 35.5, "age": 19, "job": "pilot"}
    answer = client.post("/predict", json={"id": "a", "x": x}).json()
    assert answer["prediction"] == "ask"
    assert answer["score"] == sum(line["points"] for line in answer["lines"]) < 490
    assert card.reasons(x | USUAL | {"age": 19})[0] == (
        "IF age < 21 AND age > 0 THEN ask, whatever the score",
        0,
    )
    account = cli("why", "s.db", "a")
    assert all(
        words in account for words in (HOSTILE, "THEN ask", "-200", "Sunday", "refuse up to 490")
    )
    assert client.get("/").status_code == client.get("/status").status_code == 200


def limited(**limit):
    return {"decisions": [{"name": "a", **limit}, {"name": "b"}]}


FAULTS = [
    ({"featurs": {}}, "unknown key 'featurs'; did you mean 'features'"),
    ({"features": {"dept": {"keep": True}}}, "features.dept: unknown feature 'dept'; did you mean"),
    ({"features": {"debt": {"cut": [1]}}}, "features.debt: unknown key 'cut'"),
    ({"features": {"debt": {"cuts": [9, 3]}}}, "features.debt.cuts must rise"),
    ({"features": {"debt": {"cuts": ["9"]}}}, r"features.debt.cuts\[0\] must be a finite number"),
    ({"features": {"debt": {"cuts": [9], "points": [1]}}}, "features.debt.points must hold 2"),
    ({"features": {"debt": {"cuts": [9], "points": [0, 1.5]}}}, "features.debt: .* steps of 1"),
    ({"features": {"debt": {"cuts": [9], "points": [0, 5], "direction": "rising"}}}, "go against"),
    ({"features": {"debt": {"groups": [[1]]}}}, "features.debt: .* is a number"),
    ({"features": {"job": {"cuts": [1]}}}, "features.job: .* is a category"),
    ({"features": {"job": {"groups": [["cooks"]]}}}, "features.job: .* did you mean 'cook'"),
    ({"features": {"job": {"groups": [["cook"], ["Cook"]]}}}, "groups has the value 'cook' twice"),
    ({"features": {"client": {"keep": True}}}, "features.client: drop=.* leaves 'client' out"),
    ({"features": {"job": {"keep": True}}, "ban": ["job"]}, "features.job .* but ban lists it"),
    ({"only": ["jbo"]}, "only: unknown feature 'jbo'"),
    ({"rules": [{"when": [["job", ">", 1]], "points": 1}]}, r"rules\[0\]: '>' needs a number"),
    ({"rules": [{"when": [["age", "~", 1]], "points": 1}]}, r"rules\[0\]: a condition needs"),
    ({"rules": [{"when": ["age", ">", 1], "points": 1}]}, r"rules\[0\].when\[0\] must be a list"),
    ({"rules": [{"when": [["age", ">", 1]]}]}, r"rules\[0\]: give either points or a decision"),
    ({"rules": [{"when": [["age", ">", 9], ["age", "<", 3]], "points": 1}]}, "can never apply"),
    (
        FULL | {"rules": [{"when": [["age", ">", 1]], "decision": "refuze"}]},
        "did you mean 'refuse'",
    ),
    (
        {"decisions": [{"name": "a"}, {"name": "b"}]},
        r"decisions\[0\]: give either up_to or capacity",
    ),
    (
        {"decisions": [{"name": "a", "up_to": 1}, {"name": "b", "up_to": 2}]},
        "the last has no limit",
    ),
    ({"decisions": [{"name": "a", "capacity": "1/900d"}, {"name": "b"}]}, "even the lowest score"),
    (
        {"features": {"debt": {"cuts": [500, 900]}}},
        r"features.debt.cuts leave all the rows in one range; .* 'debt' is 0.\d to 1\d\d",
    ),
    ({"features": {"age": {"cuts": [0.3, 0.5]}}}, "features.age.cuts leave all the rows"),
    (
        {"features": {"job": {"groups": [["cook, nurse"], ["pilot"]]}}},
        "features.job.groups: no row has 'cook, nurse'; .* 'job' is .*'smith'",
    ),
    (limited(up_to=0.1), r"decisions\[0\].up_to must be a score, .* above 0.1; .* from \d+ to"),
    (limited(up_to=5300), r"decisions\[0\].up_to must be a score, .* at most 5300"),
    (
        limited(capacity="5%") | {"rules": [{"when": [["job", "=", "cook"]], "decision": "a"}]},
        r"get 'a' from rules\[0\] alone, but the capacity is 5.00%",
    ),
    ("[rules]\npoints = 1\n", r"the design: rules must be a list; .* \[\[rules\]\]"),
    ({"accepted": [{"kind": "leek", "note": "n"}]}, r"accepted\[0\]: unknown kind 'leek'"),
    ({"accepted": [{"kind": "leak", "note": "n"}]}, r"accepted\[0\] needs the feature"),
    ({"outcome": "the loan is good"}, "outcome may be the words for 'good'"),
]


@pytest.mark.parametrize(("design", "message"), FAULTS)
def test_a_faulty_design_is_refused_with_its_place(design, message):
    with pytest.raises(InputError, match=message):
        fit_card(log(), design=design)


def test_a_range_a_rule_or_a_decision_without_rows_brings_a_warning():
    design = limited(up_to=300) | {
        "features": {"debt": {"cuts": [20, 500], "missing": "apart"}},
        "rules": [{"when": [["shoe", ">", 99]], "points": -500}],
    }
    with pytest.warns(DataWarning) as caught:
        card = fit_card(log(), design=design)
    said = "\n".join(str(warning.message) for warning in caught)
    assert "features.debt: no row is in the range debt > 500" in said
    assert "rules[0] applies to no row; in the rows that are fitted, 'shoe' is 35 to 46" in said
    assert "decisions[0]: no score gets 'a'" in said
    low, high, beyond, missing = points_of(card, "debt", [10, 30, 600, None])
    assert beyond == high
    assert missing == pytest.approx(np.where(applications().debt > 20, high, low).mean(), abs=1)
    assert card.candidates.used["shoe"]


@pytest.mark.filterwarnings("error::streamrules.DataWarning")
def test_an_inherited_design_outlives_its_keys_and_ranges():
    features = {"job": {"groups": [["cook"], ["nurse"]]}, "debt": {"cuts": [30]}}
    card = fit_card(log(), design={"features": features})
    rows = read(applications(seed=1).query("job != 'cook' and debt < 30"), **OPTIONS)
    reviewed = fit_card(rows, like=card, short_history=True)
    assert points_of(reviewed, "job", ["cook"]) == points_of(card, "job", ["cook"])
    with pytest.warns(DataWarning, match="no row is in the"):
        assert fit_card(rows, like=card, design=card.design, short_history=True) == reviewed
    refitted = CardFit(brief_of(card, keeps_lines=False)).card(rows)
    assert points_of(refitted, "job", ["cook"]) == [0]
    assert points_of(refitted, "debt", [10, 50]) == [0, 0]


def test_a_key_that_a_sample_may_have_missed_is_not_refused(monkeypatch):
    monkeypatch.setattr("streamrules.learners.page.constants.MOST_ROWS", 1000)
    rows = applications().assign(shop=[f"s{n}" for n in range(5000)])[["job", "shop", "y"]]
    shops = {"groups": [[f"s{n}" for n in range(8)]]}
    assert "shop" in fit_card(rows, design={"features": {"shop": shops}}).features()
    with pytest.raises(InputError, match="no row has 'monk'"):
        fit_card(rows, design={"features": {"job": {"groups": [["monk"]]}}})


def test_a_capacity_may_be_a_percentage():
    assert [Capacity.parse(text)[:2] for text in ("10%", "2.5 %")] == [(10, 100), (25, 1000)]


def test_missing_values_stay_in_their_range_when_the_rows_have_none(tmp_path):
    def words(card):
        return sorted(card.by_feature().query("feature == 'debt'").range)

    whole = applications()[["debt", "job", "y"]]
    card = signed = fit_card(whole.assign(debt=whole.debt.mask(whole.index % 50 == 0)))
    assert sum(line.endswith(", or missing") for line in words(signed)) == 1
    for rows, stated in ((whole, None), (whole, {"debt": -1}), (whole, None)):
        fit_card(rows, like=card, monotonic_cst=stated).save(tmp_path / "card.json")
        card = load_rules(tmp_path / "card.json")
        assert words(card) == words(signed)
        assert "\nmissing = " in card.to_design()
    bare = fit_card(whole, design={"features": {"debt": {"cuts": [10, 30]}}})
    for like in (None, bare):
        design = {"features": {"debt": {"cuts": [10, 30], "missing": 35}}}
        card = fit_card(whole, like=like, design=design)
        assert "over 30, or missing" in words(card)
        assert len({*points_of(card, "debt", [None, 35])}) == 1


def test_a_written_design_keeps_the_points_that_are_locked():
    card = fit_card(rows := applications()[["debt", "shoe", "job", "y"]])
    again = fit_card(rows, design=card.to_design().replace("# points", "points"))
    assert not streamrules.diff(card, again).lines.change[1:].any()


def test_a_review_says_so_if_a_free_number_is_reversed():
    card, turned = fit_card(log()), applications(seed=1, debt=-1.0)
    with pytest.warns(DataWarning, match="'debt' now run the other way.* 'rising'") as caught:
        fit_card(turned, like=card)
    assert len(caught) == 1


def test_a_review_of_a_frozen_card_keeps_its_groups_and_directions():
    def table(**options):
        rows = applications(**options)[["debt", "job", "y"]]
        return rows.assign(job=rows.job + (rows.index % 3).map({0: "s", 1: "ing", 2: ""}))

    def groups(card):
        return sorted(card.by_feature().query("feature == 'job'").range)

    rows = table()
    learner = streamrules.Scorecard()
    learner.learn_many(rows.drop(columns="y"), rows.y)
    with pytest.raises(InputError, match=r"whole points.* scale=\(600, 50, 20\)"):
        fit_card(rows, like=learner.freeze())
    signed = learner.freeze(scale=(600, 50, 20))
    card = fit_card(table(seed=1, debt=1.5), like=signed)
    assert groups(card) == groups(signed)
    before, after = (np.diff(points_of(each, "debt", range(99))) for each in (signed, card))
    assert (np.sign(before) == np.sign(after)).all()
    assert after.sum() / before.sum() == pytest.approx(1.5, abs=0.3)
    with pytest.warns(DataWarning, match="lines of 'debt' are left off"):
        card = fit_card(table(seed=1, debt=-1.0), like=signed)
    assert {*card.by_feature().feature} == {"job"}


def test_a_holdout_that_leaves_no_label_is_named():
    stream = read(applications(), **OPTIONS | {"delay": "20d"})
    with pytest.raises(InputError, match=r"no label is due.* say holdout=0"):
        fit_card(stream, since="2025-02-01", holdout=0.5)


def test_a_short_span_is_cut_at_a_round_length_of_time():
    rows, random = applications(), np.random.default_rng(0)
    waits = pd.to_timedelta(random.integers(1, 2400, len(rows)), "s")
    again = rows.assign(id=rows.id + len(rows), at=(pd.to_datetime(rows["at"]) + waits).astype(str))
    again["y"] = np.where(waits < pd.Timedelta("15min"), "bad", "good")
    stream = read(pd.concat([rows, again]).sort_values("at"), **OPTIONS)
    sheet = str(fit_card(stream, design={"only": ["client_days_since"]}))
    assert "up to 15 minutes" in sheet
    assert not re.search(r"\.\d+ (second|minute|hour)", sheet)


def test_a_design_s_file_is_named_and_its_lines_are_counted(cli):
    applications().to_csv("log.csv", index=False)
    fit = (
        "fit",
        "log.csv",
        "--id=id",
        "--time=at",
        "--drop=client",
        "--output=card.json",
        "--design=d.toml",
    )
    Path("d.toml").write_text("[features.debt]\ncuts = [5, 10\n")
    assert re.search(r"d.toml: this is not TOML", cli.refuses(*fit))
    Path("d.toml").write_text("\ufeff[features.Debt]\r\ncuts = [5, 10, 20]\r\n")
    assert "d.toml needs 4 lines, but --lines 3" in cli.refuses(*fit, "--lines=3")
    assert not Path("card.json").exists()
    cost = json.loads(cli(*fit, "--lines=4", "--json"))["design_cost"]
    free = json.loads(cli(*fit[:-2], "--output=free.json", "--lines=4", "--json"))
    assert (cost["free"], cost["kept_back"]) == (pytest.approx(free["auc"], abs=1e-5), True)
    assert cost["card"] == pytest.approx(load_rules("card.json").validation["auc"], abs=1e-5)
    assert load_rules("card.json").features() == ["debt"]


def test_an_accepted_finding_is_printed_and_no_longer_speaks_against_signing():
    rows = applications().assign(blocked=lambda table: (table.y == "bad") & (table.id % 2 == 0))
    stream = read(rows[["blocked", "shoe", "y"]])
    assert "Do not sign" in str(validate(fit_card(stream, holdout=0.5), stream, holdout=0.5))
    accepted = [{"kind": "leak", "feature": "blocked", "note": f"It is {HOSTILE}"}]
    card = fit_card(stream, holdout=0.5, design={"accepted": accepted})
    result = validate(card, stream, holdout=0.5)
    assert "Do not sign" not in str(result)
    assert HOSTILE in " ".join(str(result).split())
    assert "It is &lt;b&gt;" in result.to_html()
    assert result.to_dict()["accepted"][0]["note"] == accepted[0]["note"]
    assert (card.validation["rows"], card.design_cost) == (2500, {})


def test_a_harsh_rule_is_not_cancelled_and_a_mild_one_is_fitted_around():
    rows = applications()
    free, is_cook = fit_card(log()).score_many(rows), rows.job == "cook"
    for points in (-200, -10):
        card = fit_card(
            log(), design={"rules": [{"when": [["job", "=", "cook"]], "points": points}]}
        )
        moved = card.score_many(rows) - free
        assert moved[is_cook].mean() == pytest.approx(-200 * (points == -200), abs=3)
        assert moved[~is_cook].mean() == pytest.approx(0, abs=3)


def test_a_review_keeps_directions_and_lines_that_were_added_by_hand(tmp_path):
    card = fit_card(log(), monotonic_cst={"debt": 1})
    assert card.design == {"features": {"debt": {"direction": "rising"}}}
    document = json.loads(card.to_json())
    added = {"feature": "shoe", "operator": ">", "value": 38}
    document["rules"].append(
        {"conditions": [added], "outcome": {"type": "Points", "points": [-200]}}
    )
    (tmp_path / "edited.json").write_text(json.dumps(document))
    assert re.search(r"^  over 38 +-200$", str(load_rules(tmp_path / "edited.json")), re.M)
    reviewed = fit_card(applications(seed=1, debt=-1.0), like=tmp_path / "edited.json")
    assert re.search(r"^  IF shoe > 38 +-200 +6\d%$", str(reviewed), re.M)
    assert (np.diff(points_of(reviewed, "debt", range(80))) <= 0).all()
    moved = reviewed.changes_since(card).query("change == 'changed' and rule.str.contains('debt')")
    assert len(moved) > 2
    assert (moved.before != moved.after).all()


@pytest.mark.filterwarnings("error::streamrules.DataWarning")
def test_a_review_drops_a_feature_and_takes_another_design():
    card = fit_card(log(), design={"features": {"debt": {"cuts": [20]}}})
    without = fit_card(read(applications(seed=1), **OPTIONS | {"drop": ["debt"]}), like=card)
    assert set(without.features()) == set(card.features()) - {"debt"}
    assert set(without.recipe.drop) == {"client", "debt"}
    design = {"features": {"debt": {"cuts": [10, 30]}, "shoe": {"keep": True}}, "ban": ["job"]}
    lines = streamrules.diff(card, fit_card(log(), like=card, design=design)).lines
    assert set(lines.query("change in ('came', 'went')").feature) == {"debt", "shoe", "job"}
    with pytest.raises(InputError, match="points on its own scale"):
        fit_card(log(), like=full_card(), scale=(500, 10, 40))


def test_the_record_is_outside_the_fingerprint_and_costs_are_inside():
    card = fit_card(log(), design={"ban": ["job"]}, holdout=0.2)
    table = card.candidates
    assert table.used[table.used].index.sort_values().tolist() == sorted(card.features())
    assert table.reason["job"] == "the design leaves it out"
    assert table.reason["shoe"] == "alone it does no better than luck"
    assert table.information_value["debt"] > 10 * table.information_value["shoe"]
    assert card.with_record(validation={}).fingerprint == card.fingerprint
    assert card.validation["auc"] == pytest.approx(validate(card, log(), holdout=0.2).auc, abs=1e-5)
    costs = [{"bad": {"no": 0, "yes": loss}, "good": {"no": 1, "yes": 0}} for loss in (3, 9)]
    signed = [validate(card, log(), costs=each).fingerprint for each in costs]
    assert signed[0] == card.with_costs(costs[0]).fingerprint != signed[1]


def test_rows_before_since_count_only_towards_the_history():
    card = fit_card(log(), since="2025-02-01", design={"features": {"client_rows": {"cuts": [0]}}})
    assert card.population.period[0].startswith("2025-02-01")
    assert card.spread("client_rows").shares[0] < 0.08


def test_a_line_needs_several_keys_and_more_than_one_stretch_of_time():
    rows = applications().assign(desk="main", burst=0.0)
    rows.loc[rows.index % 100 == 0, ["client", "desk", "y"]] = "one", "private", "bad"
    rows.loc[2000:2060, ["burst", "y"]] = 1.0, "bad"
    assert not {"desk", "burst"} & set(fit_card(read(rows, **OPTIONS)).features())
    assert {"desk", "burst"} <= set(fit_card(read(rows[["desk", "burst", "y"]])).features())


def test_diff_counts_who_would_be_treated_otherwise(cli):
    old, rows = full_card(), applications(seed=6, start="2025-03-10")
    new = fit_card(read(rows, **OPTIONS), design={"decisions": FULL["decisions"]})
    rows = rows.assign(y=rows.y.mask(rows.index % 10 == 0))
    old.save("old.json")
    new.save("new.json")
    rows.to_csv("rows.csv", index=False)
    result = json.loads(
        cli("diff", "old.json", "new.json", "rows.csv", "--json", "--report=d.html")
    )
    answers = pd.DataFrame(
        {"old": old.predict_many(rows), "new": new.predict_many(rows), "y": rows.y}
    )
    swapped = answers.query("old != new")
    assert (result["rows"], result["changed"]) == (len(rows), len(swapped))
    assert len(result["swaps"]) == len(swapped.groupby(["old", "new"])) > 2
    for swap in result["swaps"]:
        outcomes = swapped[(swapped.old == swap["old"]) & (swapped.new == swap["new"])].y
        assert swap["rows"] == len(outcomes)
        assert swap["true_rate"] == pytest.approx((outcomes.dropna() == "bad").mean())
    for side, card in {"old": old, "new": new}.items():
        assert sum(line[side] is not None for line in result["lines"]) == card.n_lines + 1
    assert "<b>o" not in Path("d.html").read_text()
    assert "the same card" in cli("diff", "old.json", "old.json")
    unlabelled = streamrules.diff(old, new, rows.drop(columns="y"), short_history=True)
    assert unlabelled.changed == len(unlabelled.changed_rows) > 0
    assert unlabelled.swaps.true_rate.isna().all()


def test_diff_does_not_compare_a_class_with_a_decision():
    rows, free = applications(), fit_card(log())
    for old, new in ((free, full_card()), (full_card(), free)):
        result, answers = streamrules.diff(old, new, rows), new.predict_many(rows)
        assert result.sentences[0].startswith("The kind of answer changes")
        assert "another decision" not in str(result)
        assert result.to_dict()["same_kind"] is False
        for answer in result.to_dict()["answers"]:
            outcomes = rows.y[answers == answer["new"]]
            assert answer["true_rate"] == pytest.approx((outcomes == "bad").mean())
            assert f"{len(outcomes):,} get {answer['new']}." in str(result)
        assert result.answers.rows.sum() == len(rows)
