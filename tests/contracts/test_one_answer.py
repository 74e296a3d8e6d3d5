"""One log gives the same answers and the same model on every route, and so does its card."""

import io
import itertools
import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import streamrules
from evaluators import prequential
from streamrules import VFDR, Scorecard, read
from tests.databases import DIALECTS, select
from tests.payments import OPTIONS, flags, payments, rows_of, stamps

TIMINGS = [{}, {"delay": "2d"}, {"delay": "3d", "otherwise": "fine"}]
HISTORY = {"history": ["shop", "card"], "drop": ["note", "card"], "positive": "fraud"}
CASES = [(0, timing | HISTORY) for timing in TIMINGS] + [(0, TIMINGS[0]), (1, TIMINGS[1])]
SHARE = "probability_fraud"


def shares(replies):
    return [
        reply["probabilities"].get("fraud", 0) if reply["probabilities"] else np.nan
        for reply in replies
    ]


def model_in(path):
    """Return the rules and the answers after more learning, which show the state behind them."""
    model, more = streamrules.load(path), payments(450, seed=9).dropna(subset="outcome")
    later = {n: (pd.to_datetime(more[n]) + pd.Timedelta(days=32)) for n in ("paid", "known")}
    rules, answers = model.rules().to_json(), []
    prequential(
        model,
        read(more.assign(**later)),
        on_answers=lambda _, by_name: answers.extend(by_name.values()),
    )
    return rules, [part.probabilities.tolist() for part in answers]


@pytest.fixture(params=CASES, ids=str)
def whole(request, cli):
    """The log, what one run answers, and a model that has the recipe but has learned nothing."""
    seed, timing = request.param
    log = payments(700, seed=seed)
    if "history" in timing:  # It would keep the outcomes that no service has yet been sent.
        log.loc[log.known > log.paid.max(), ["known", "outcome"]] = None
    log.to_csv("log.csv", index=False)
    options = [
        *flags(**OPTIONS | timing),
        "--learner",
        ["scorecard", "vfdr:grace_period=50"][seed],
    ]
    cli("run", "log.csv", *options, "--continues", "--save=whole", "--predictions=whole.csv")
    new = [Scorecard(), VFDR(grace_period=50)][seed]
    new.recipe = streamrules.load("whole").recipe
    new.save("m.model")
    answers = pd.read_csv("whole.csv", float_precision="round_trip")[SHARE].to_numpy()
    assert np.nanstd(answers) > 0.05
    return log, options, answers


def test_prequential_and_a_chain_of_files(whole, cli):
    log, options, expected = whole
    predictions, model = [], streamrules.load("m.model")

    def note(rows, answers):
        (part,) = answers.values()
        predictions.extend(part.predictions)

    prequential(model, read("log.csv"), on_answers=note)
    assert (
        pd.Series(predictions).fillna("").tolist()
        == pd.read_csv("whole.csv").prediction.fillna("").tolist()
    )

    parts, cuts = [], [0, 1, 40, 41, 256, 300, 513, len(log)]
    for start, stop in itertools.pairwise(cuts):
        log[start:stop].to_csv("day.csv", index=False)
        setup = ["--resume=chain"] if start else options
        cli(
            "run", "day.csv", *setup, "--continues", "--save=chain", "--predictions=day-answers.csv"
        )
        parts.append(pd.read_csv("day-answers.csv", float_precision="round_trip"))
    chained = pd.concat(parts)
    chances = chained[SHARE].fillna(0).where(chained.prediction.notna())
    np.testing.assert_array_equal(chances, expected)
    assert model_in("chain") == model_in("whole")


def test_live_after_a_file_and_with_a_restart(whole, cli, monkeypatch):
    log, options, expected = whole
    lines = [message for _, message in stamps(log)]
    for n_rows, first in ((0, 0), (300, next(i for i, m in enumerate(lines) if m["id"] == 400))):
        shutil.copy("m.model", served := f"served{n_rows}")
        if n_rows:
            cli("run", "log.csv", *options, "--continues", f"--save={served}", f"--limit={n_rows}")
        replies = []
        for part in (lines[first:800], lines[800:]):
            text = "".join(json.dumps(line) + "\n" for line in part)
            monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
            replies += map(json.loads, cli("live", served).splitlines())
        answers = [reply for reply in replies if "error" not in reply]
        np.testing.assert_array_equal(shares(answers), expected[n_rows:])
        assert model_in(served) == model_in("whole")


@pytest.mark.parametrize("own_times", [True, False])
def test_http_with_crashes(whole, start, clock, own_times):
    """Rows bring their times, and come in lists; or they bring none, and the clock is set."""
    log, _, expected = whole
    client, replies, timeline = start(), [], list(stamps(log))
    if own_times:  # A label may come ahead of its time, so the lists can be long.
        labels = {m["id"]: m for _, m in timeline if "y" in m}
        rows = [m for _, m in timeline if "x" in m]
        size = 30 if streamrules.load("m.model").recipe.otherwise else 1
        for first in range(0, len(rows), size):
            part = rows[first : first + size]
            replies += client.post("/predict", json=part).json()
            early = [labels[key] for row in part if (key := str(row["id"])) in labels]
            assert client.post("/learn", json=early).status_code == 200
            client = start() if first == 420 else client
    for number, (time, message) in enumerate(() if own_times else timeline):
        clock.now = pd.Timestamp(time).timestamp()
        if "x" in message:
            del message["x"]["paid"]
            replies.append(client.post("/predict", json=message).json())
        else:
            client.post("/learn", json={"id": message["id"], "y": message["y"]})
        client = start() if number == 700 else client
    client.service.close()
    np.testing.assert_array_equal(shares(replies), expected)
    assert model_in("m.model") == model_in("whole")


@pytest.fixture(scope="module")
def model():
    prequential(model := Scorecard(), read(payments(6000), **OPTIONS, delay="2d"))
    return model


@pytest.fixture(scope="module")
def card(model):
    card = model.freeze()
    assert {"paid_hour", "paid_weekday", "amount", "shop"} <= set(card.features())
    return card


NEW = payments(120, seed=5)


def expected_of(rules):
    """Score the features that the reader makes, with no recipe."""
    bare = replace(rules, recipe=streamrules.Recipe())
    return [bare.predict_proba_one(x)["fraud"] for x, _ in read(NEW, **OPTIONS)]


@pytest.mark.parametrize("frozen", [True, False])
def test_python_predict_and_http_take_raw_rows(model, card, frozen, cli, start):
    source, rows = card if frozen else model, rows_of(NEW)
    expected = pytest.approx(expected_of(card if frozen else model.rules()), abs=1e-12)
    source.save("saved")
    source = streamrules.load_rules("saved") if frozen else streamrules.load("saved")
    assert [source.predict_proba_one(x)["fraud"] for x in rows] == expected
    assert [source.explain_one(x).probabilities["fraud"] for x in rows] == expected
    for table in (NEW, NEW.assign(paid=pd.to_datetime(NEW.paid)), read(NEW, **OPTIONS).to_frame()):
        assert source.predict_proba_many(table)["fraud"].tolist() == expected
    pd.DataFrame(rows).drop(columns=["id", "note"]).to_csv("new.csv", index=False)
    assert (
        pd.read_csv(io.StringIO(cli("predict", "saved", "new.csv")))["P(fraud)"].tolist()
        == expected
    )
    client, items = start(source), [{"x": x} for x in rows]
    assert shares(client.post("/predict", json=items).json()) == expected
    assert shares(client.post("/predict", json=item).json() for item in items) == expected


@pytest.mark.slow
@pytest.mark.parametrize("dialect", DIALECTS)
def test_sql_takes_raw_rows(card, dialect, request):
    paid, expected = pd.to_datetime(NEW.paid), expected_of(card)
    forms = [
        (None, NEW.paid),
        (None, paid),
        (None, paid.dt.strftime("%Y-%m-%dT%H:%M+05:30")),
        ("%d/%m/%Y %H:%M", paid),
        ("%d/%m/%Y %H:%M", paid.map(lambda t: f"{t.day}/{t.month}/{t.year} {t.hour}:{t:%M}")),
        ("%a %d %b %y %I:%M %p", paid.dt.strftime("%a %d %b %y %I:%M %p")),
        ("%Y%m%d%H%M", paid.dt.strftime("%Y%m%d%H%M").astype(int)),
        ("s", paid.map(pd.Timestamp.timestamp)),
    ]
    for pattern, times in forms:
        reading = replace(card, recipe=replace(card.recipe, time_format=pattern))
        table = NEW.assign(paid=times, joined=pd.to_datetime(NEW.joined))
        assert reading.predict_proba_many(table)["fraud"].tolist() == pytest.approx(expected), (
            pattern
        )
        scored = select(request, dialect, table, reading.to_sql("log", dialect, scores=True))
        assert scored.sort_values("id")[SHARE].tolist() == pytest.approx(expected, abs=1e-9), (
            pattern
        )
