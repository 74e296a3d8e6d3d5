"""Events give the same answers by every route, and a route that lacks them refuses."""

import io
import pickle
import sqlite3

import numpy as np
import pandas as pd
import pytest
from river import evaluate, metrics, tree

import streamrules
from evaluators import prequential
from generators import Shop
from streamrules import Events, InputError, Scorecard, fit_card, read, snapshots
from tests.databases import DIALECTS, select
from tests.orders import card_of_all, untidy

LOG = {"id": "id", "time": "time", "label_time": "label_time", "key": "customer"}
FLAGS = [text for name, column in LOG.items() for text in (f"--{name.replace('_', '-')}", column)]


def records(table):
    table = table.astype(dict.fromkeys(table.select_dtypes("datetime"), str))
    return table.astype(object).where(table.notna(), None).to_dict("records")


def ask(client, rows):
    questions = [{"id": row["id"], "x": row} for row in records(rows.drop(columns="y"))]
    reply = client.post("/predict", json=questions)
    assert reply.status_code == 200, reply.text
    return reply.json()


@pytest.fixture(scope="module")
def shop():
    lines = Shop(customers=700, days=500, seed=1).to_frame()
    grid = {"every": "month", "active": "90d", "horizon": "60d", "where": {"kind": "purchase"}}
    rows = snapshots(lines, key="customer", time="time", **grid)
    return rows, lines, fit_card(read(rows, **LOG, events={"lines": lines}), until="2024-12-01")


@pytest.fixture
def files(shop, cli):
    rows, lines, card = shop
    rows.to_csv("rows.csv", index=False)
    lines.to_csv("lines.csv", index=False)
    card.save("card.json")


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("typed", [False, True], ids=["text", "typed"])
def test_sql_agrees(dialect, typed, request):
    rows, lines = untidy(3)
    if typed:  # Keys of two types, and timestamps.
        lines = lines.assign(
            user=lines.user.astype(float), time=pd.to_datetime(lines.time, format="ISO8601")
        )
        rows = rows.assign(user=rows.user.astype(object).map(str, na_action="ignore"))
    name = "lines_with_a_name_so_long_that_postgresql_would_cut_it_short"
    events = Events(lines, name, lag="12h" if typed else None)
    card, expected = card_of_all(rows, events, windows=["7d"])
    plain = {"log": rows, "bought": lines}
    plain = {n: t.astype(dict.fromkeys(t.select_dtypes("str"), object)) for n, t in plain.items()}
    query = card.to_sql("log", dialect, events={name: "bought"})
    result = select(request, dialect, plain.pop("log"), query, **plain).sort_values("id")
    assert result.prediction.astype(float).tolist() == expected


def test_sql_is_not_quadratic_in_a_busy_key():
    rows, lines = untidy(0)
    query = card_of_all(rows, {"lines": lines}, every=3)[0].to_sql("log")

    def steps(n):
        times = pd.date_range("2024-01-01", periods=n, freq="min").astype(str)
        connection, ticks = sqlite3.connect(":memory:"), []
        rows.sample(n, replace=True).assign(user=1, time=times).to_sql("log", connection)
        lines.sample(n, replace=True).assign(user=1, time=times).to_sql("lines", connection)
        connection.set_progress_handler(lambda: ticks.append(1), 1000)
        assert len(connection.execute(query).fetchall()) == n
        return len(ticks)

    assert steps(2000) < 11 * steps(200)


def test_python_predict_and_the_service_agree(cli, start):
    rows, lines = untidy(4)
    card, expected = card_of_all(rows, {"lines": lines})
    assert card.predict_many(rows[::-1], events=lines.sample(frac=1)).tolist() == expected[::-1]
    card.save("card.json")
    assert streamrules.load_rules("card.json") == card == pickle.loads(pickle.dumps(card))
    rows[::-1].to_csv("rows.csv", index=False)
    lines.to_csv("export.csv", index=False)
    scored = pd.read_csv(
        io.StringIO(cli("predict", "card.json", "rows.csv", "--events", "export.csv"))
    )
    assert scored.prediction.tolist() == expected[::-1]

    is_early = lines.time < "2024-02-01"
    client = start(card, store={"events": (Events(lines[is_early]),)})
    first = ask(client, rows[rows.time < "2024-02-01"])
    later = lines[~is_early]
    client.post("/events/lines", json=records(later[::2])).raise_for_status()
    client = start(card, store={})  # As after a crash.
    for _ in range(2):
        headers = {"Content-Type": "text/csv", "Idempotency-Key": "a"}
        reply = client.post(
            "/events/lines", content=later[1::2].to_csv(sep=";", index=False), headers=headers
        )
    assert reply.json() == {"accepted": 0, "repeated": len(later[1::2])}
    rest = [ask(client, rows[n : n + 1])[0] for n in range(len(first), len(rows))]
    assert [answer["prediction"] for answer in first + rest] == expected


def test_a_new_event_counts_for_a_key_that_has_been_asked_about(start):
    rows, lines = untidy(5)
    card, _ = card_of_all(rows, {"lines": lines})
    client = start(card, store={"events": (Events(lines),)})
    row = pd.DataFrame({"id": [1], "time": "2024-04-30 12:00", "user": 2, "y": None})
    event = {"user": "2", "time": "2024-04-30 11:00", "amount": 5, "items": 1, "kind": "Refund"}
    ask(client, row)
    assert client.post("/events/lines", json=[event]).json() == {"accepted": 1, "repeated": 0}
    ask(client, row.assign(id=2))
    before, after = (client.get(f"/decisions/{n}").json()["x"] for n in (1, 2))
    assert after["user_lines_count_all"] == before["user_lines_count_all"] + 1
    assert after["user_lines_kind_refund_days_since"] == 1 / 24


def test_a_store_takes_each_event_once_however_often_it_starts(shop, start, tmp_path):
    rows, lines, card = shop
    path, latest = tmp_path / "lines.csv", rows[rows.time == rows.time.max()]
    for part in (lines[:5000], lines[:5000], lines):
        part.to_csv(path, index=False)
        client = start(card, store={"events": (Events(path),)})
    scores = [answer["score"] for answer in ask(client, latest)]
    assert scores == card.score_many(latest, events=lines).tolist()


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("line", [], 404, "did you mean 'lines'"),
        ("lines", [1], 422, "must be an object"),
        ("lines", [{"customer": 1, "kind": "refund"}], 422, "time column"),
        ("lines", [{"customer": 1, "time": "2025-05-01"}], 422, "the events lack"),
        (
            "lines",
            [{"customer": 1, "time": "2205-05-01", "kind": "", "amount": 1, "department": ""}],
            422,
            "future",
        ),
    ],
)
def test_faulty_events_are_refused_whole(shop, start, path, body, status, cause):
    _, lines, card = shop
    client = start(card, store={"events": (Events(lines),)})
    reply = client.post(f"/events/{path}", json=body)
    assert (reply.status_code, cause in reply.json()["error"]) == (status, True)
    assert client.service.store.database.first("SELECT count(*) FROM events_0") == (len(lines),)


def test_a_challenger_with_other_features_is_scored_on_the_stored_decisions(shop, start):
    rows, lines, card = shop
    stream = read(rows, **LOG, events={"lines": lines})
    other = fit_card(stream, until="2024-12-01", design={"only": ["customer_lines_amount_sum_90d"]})
    client = start(card, store={"events": (Events(lines),)})
    later = rows[rows.time >= "2024-12-01"]
    ask(client, later)
    outcomes = later.dropna()[["id", "y", "label_time"]].rename(columns={"label_time": "time"})
    client.post("/outcomes", json=records(outcomes)).raise_for_status()
    client.post("/versions", content=other.to_json(), headers={"Content-Type": "application/json"})
    changed = (
        card.predict_many(later, events=lines) != other.predict_many(later, events=lines)
    ).sum()
    assert client.get(f"/versions/{other.fingerprint}/diff").json()["changed"] == changed > 0
    assert "amount in the last 90 days" in client.get(f"/versions/{other.fingerprint}/report").text
    client.post(
        f"/versions/{other.fingerprint}/approve", json={"note": "plainer"}
    ).raise_for_status()
    again = later[-5:].assign(id=range(10**6, 10**6 + 5))
    assert [a["score"] for a in ask(client, again)] == other.score_many(
        again, events=lines
    ).tolist()
    client.portal.call(client.service.refit)
    assert len(client.get("/versions").json()) == 3


def test_a_served_model_learns_from_the_features_of_its_events(shop, start, cli):
    rows, lines, _ = shop
    is_early = rows.time < "2025-01-01"
    prequential(model := Scorecard(), read(rows[is_early], **LOG, events={"lines": lines}))
    latest = rows[rows.time == "2025-01-01"]
    expected = model.predict_proba_many(
        read(latest, **LOG, events={"lines": lines}).to_frame().filter(like="_lines_")
    )
    answers = ask(start(model, store={"events": (Events(lines),)}), latest)
    assert [a["probabilities"]["lapsed"] for a in answers] == pytest.approx(
        expected.lapsed.tolist()
    )


def test_two_commands_give_a_card_and_a_third_scores(cli):
    cli("generate", "shop:seed=1,customers=700", "--output", "lines.csv")
    grid = "--every month --active 90d --horizon 60d --where kind=purchase --output rows.csv"
    cli("snapshots", "lines.csv", "--key", "customer", "--time", "time", *grid.split())
    printed = cli("fit", "rows.csv", *FLAGS, "--events", "lines.csv", "--output", "card.json")
    assert "days since the last order\n" in printed
    assert "customer_lines" not in printed
    assert cli.err == ""
    scored = pd.read_csv(
        io.StringIO(
            cli("predict", "card.json", "rows.csv", "--events", "lines.csv", "--reasons", "1")
        )
    )
    assert not scored.reason_1.str.contains("customer_lines").any()
    assert "# name = " in cli("rules", "card.json", "--format", "design")
    assert '"shop"."lines"' in cli(
        "rules", "card.json", "--format", "sql", "--events-table", "lines=shop.lines"
    )


@pytest.mark.usefixtures("files")
def test_validate_diff_features_run_and_a_study_take_events(shop, cli, tmp_path):
    rows, lines, card = shop
    given = "rows.csv", "--events", "lines.csv"
    stream = read(rows, **LOG, events={"lines": lines})
    auc = streamrules.validate(card, stream, since="2024-12-01").measures["auc"]
    assert f"{auc:.3f}" in cli(
        "validate", "card.json", *given, "--since", "2024-12-01", "--against", "boosting"
    )
    cli("fit", *given, *FLAGS, "--windows", "14d,60d", "--output", "other.json")
    other = streamrules.load_rules("other.json")
    changed = card.predict_many(rows, events=lines) != other.predict_many(rows, events=lines)
    assert f'"changed": {changed.sum()},' in cli(
        "diff", "card.json", "other.json", *given, "--json"
    )
    cli("features", *given, *FLAGS, "--output", "table.csv")
    brought = pd.read_csv(io.StringIO(cli("predict", "card.json", "table.csv")))
    assert brought.score.tolist() == card.score_many(rows, events=lines).tolist()

    accuracy = prequential(Scorecard(), stream).accuracy
    assert f'"accuracy": {accuracy}' in cli("run", *given, *FLAGS, "--save", "m.model", "--json")
    options = "".join(f'{name} = "{column}"\n' for name, column in LOG.items())
    study = '[learners]\ncard = "scorecard"\n[streams.shop]\nfile = "rows.csv"\n'
    study += f'events = ["lines.csv"]\n{options}'
    (tmp_path / "study.toml").write_text(study)
    assert f"{accuracy:.4f}" in cli("experiment", "study.toml")


def test_rivers_learners_and_a_pickle_get_the_features(shop):
    rows, lines, _ = shop
    stream = pickle.loads(pickle.dumps(read(rows.dropna()[:600], **LOG, events={"lines": lines})))
    assert "customer" not in (x := next(iter(stream))[0])
    assert x["customer_lines_count_all"] > 0
    assert (
        evaluate.progressive_val_score(
            stream, tree.HoeffdingTreeClassifier(), metrics.Accuracy()
        ).get()
        > 0.6
    )


@pytest.mark.usefixtures("files")
def test_a_route_without_the_events_refuses(shop, cli, start):
    rows, lines, card = shop
    row = records(rows[-1:])[0]
    for command in (
        ["predict", "card.json"],
        ["validate", "card.json"],
        ["diff", "card.json", "card.json"],
    ):
        assert "give it with --events" in cli.refuses(*command, "rows.csv")
    assert "--events" in cli.refuses("serve", "card.json", "--store", "new.db", "--port", 0)
    assert "serve with --store" in start(card).post("/predict", json={"x": row}).json()["error"]
    prequential(model := Scorecard(), read(rows, **LOG, events={"lines": lines}))
    for call, cells in [(m.predict_one, row) for m in (card, model)] + [
        (m.predict_many, rows) for m in (card, model)
    ]:
        with pytest.raises(InputError, match="events"):
            call(cells)
    model.save("m.model")
    assert str(lines.amount[7]).encode() not in pickle.dumps(model.recipe)
    assert "give it with --events" in cli.refuses("run", "rows.csv", "--resume", "m.model")


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(
    ("kept", "cause"),
    [("time < '2025-04-15'", "stop at 2025-04-14"), ("time > '2025-04-01'", "start at 2025-04-01")],
)
def test_scoring_refuses_events_that_fall_short(shop, cli, start, kept, cause):
    rows, lines, card = shop
    short, today = lines.query(kept), rows[rows.time == rows.time.max()]
    short.to_csv("short.csv", index=False)
    today.to_csv("today.csv", index=False)
    assert cause in cli.refuses("predict", "card.json", "today.csv", "--events", "short.csv")
    cli("predict", "card.json", "today.csv", "--events", "short.csv", "--short-history")
    with pytest.raises(InputError, match=cause):
        card.score_many(today, events=short)
    assert len(card.score_many(today, events=short, short_history=True)) == len(today)
    with pytest.raises(InputError, match=cause.split()[0]):
        streamrules.validate(card, rows, events=short)
    prequential(model := Scorecard(), read(rows[: -len(today)], **LOG, events={"lines": lines}))
    with pytest.raises(InputError, match=cause):
        prequential(model, read(today, **LOG, events={"lines": short}))
    prequential(model, read(today, **LOG, events=Events(short, short_history=True)))
    question = {"x": records(today[:1])[0]}
    refused = start(card, store={"events": (Events(short),)}).post("/predict", json=question)
    assert (refused.status_code, cause in refused.json()["error"]) == (409, True)
    start(card, store={}, short_history=True).post("/predict", json=question).raise_for_status()


def damaged(lines):
    stale = lines[lines.time < "2025-03-01"]
    return {
        "stop at 2025-02-28": pd.concat([stale, lines[:1].assign(time=pd.Timestamp("2099-01-01"))]),
        "stop at 2025-02-": lines.assign(customer=lines.customer.where(lines.time < "2025-03-01")),
        "no events in 'lines' from 2025-03-31": lines[lines.time.dt.strftime("%Y%m") != "202504"],
        "% of the rows have no event": lines[lines.customer < 300],
        "give each event once": pd.concat([lines, lines]),
        "'amount', which is empty": lines.assign(amount=np.nan),
    }


def test_scoring_refuses_a_damaged_export(shop):
    rows, lines, card = shop
    for cause, events in damaged(lines).items():
        with pytest.raises(InputError, match=cause):
            card.score_many(rows[rows.time == "2025-05-01"], events=events)


def test_a_misdated_event_gives_no_row_an_outcome(shop):
    grid = {"key": "customer", "time": "time", "every": "month", "active": "90d", "horizon": "60d"}
    lines = damaged(shop[1])["stop at 2025-02-28"]
    assert snapshots(lines, **grid).equals(snapshots(lines[:-1], **grid))


def test_typed_dates_do_not_count_early_for_a_card_that_had_times(shop):
    rows, lines, card = shop
    today, dates = rows[-300:].assign(time="2025-05-01 21:00"), lines.time.dt.normalize()
    typed, text = (
        card.score_many(today, events=lines.assign(time=t)) for t in (dates, dates.astype(str))
    )
    assert typed.equals(text)


def test_the_service_refuses_keys_and_times_in_another_spelling(shop, start):
    rows, lines, card = shop
    client, row = start(card, store={"events": (Events(lines),)}), records(rows[-1:])[0]
    replies = [
        client.post("/predict", json={"x": row | {"customer": f"{lead}{row['customer']}"}}).json()
        for lead in ("", " ", "0")
    ]
    assert replies[0]["score"] == replies[1]["score"]
    assert "leading zeros" in replies[2]["error"]
    assert (
        "leading zeros"
        in client.post("/events/lines", json=records(lines[:1].assign(customer="007"))).text
    )
    with pytest.raises(InputError, match="both would count"):
        start(card, store={"events": (Events(lines.assign(time=lines.time.dt.date)),)})


@pytest.mark.parametrize("seed", range(5))
def test_a_page_takes_no_line_from_the_events_of_other_keys(shop, seed):
    rows, lines, card = shop
    others = np.random.default_rng(seed).permutation(701)
    with pytest.warns(match="no lines"):
        fit_card(read(rows.dropna(), **LOG, events=lines.assign(customer=others[lines.customer])))
    assert len(card.features()) > 1
