"""A card with a history gives the whole log's scores, or refuses."""

import io
import sqlite3
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from evaluators import prequential, validate
from generators import Bookings
from streamrules import IDRA, InputError, Scorecard, fit_card, load, load_rules, read

OPTIONS = {"id": "id", "time": "time", "history": ["guest"], "drop": ["guest"]}


@pytest.fixture(scope="module")
def log():
    return Bookings(length=6000, guests=300, seed=1).to_frame().drop(columns="due")


@pytest.fixture(scope="module")
def card(log):
    card = fit_card(read(log, **OPTIONS, delay="1d"))
    assert any("guest_rate" in name for name in card.features())
    return card


@pytest.fixture
def files(cli, card, log):
    card.save("card.json")
    parts = {"log": log, "today": log[-100:], "past": log[:-100], "day": log[-244:-100]}
    for name, rows in parts.items():
        rows.to_csv(f"{name}.csv", index=False)


def predicted(cli, *arguments):
    return pd.read_csv(io.StringIO(cli("predict", "card.json", *arguments))).score.tolist()


def test_a_table_with_too_little_history_is_refused(card, log):
    latest = log.drop_duplicates("guest", keep="last")
    ends = pd.concat([log[:100], log[-100:]])
    for rows in (log[-500:], latest, ends, log.drop(columns="y")):
        for method in (card.score_many, card.predict_many, card.reasons_many):
            with pytest.raises(InputError, match=r"too short.*past=.*short_history=True"):
                method(rows)
        assert len(card.predict_proba_many(rows, short_history=True)) == len(rows)
    for source in (log[-500:], read(log[-500:], **OPTIONS, delay="1d")):
        with pytest.raises(InputError, match="too short"):
            validate(card, source)
    assert validate(card, log[-500:], short_history=True).rows == 500
    for source in (log[-1000:], read(log[-1000:], **OPTIONS, delay="1d")):
        with pytest.raises(InputError, match="too short"):
            fit_card(source, like=card, until=log.time.iloc[-10])
        assert fit_card(source, like=card, short_history=True).n_lines == card.n_lines


def test_a_selection_of_the_past_is_refused(card, log):
    past, today = log[:-100], log[-100:]
    for label in ("cancelled", "stayed"):
        with pytest.raises(InputError, match="all of one class"):
            card.score_many(today.drop(columns="y"), past=past[past.y == label])
    with pytest.raises(InputError, match=r"3\d% as many rows"):
        card.score_many(today, past=past.sample(frac=0.3, random_state=0))


def test_a_weekend_is_no_hole_in_a_short_log(log):
    later = pd.Timedelta("12D") * (log.index // 1500)
    short = log.assign(time=log.time + later)[:3000]
    card = fit_card(stream := read(short, **OPTIONS, delay="1d"))
    assert any(name.startswith("guest") for name in card.features())
    assert card.score_many(short).tolist() == card.score_many(stream.to_frame()).tolist()


def test_a_model_recounts_the_rows_it_learned_or_refuses(cli, files, log):
    prequential(model := Scorecard(), stream := read(log, **OPTIONS, delay="1d"))
    wanted = model.predict_proba_many(stream.to_frame())
    for rows in (log, log[:500], log[:-10]):
        assert model.predict_proba_many(rows).equals(wanted.loc[rows.index])
    for rows in (log[-500:], log[100:500], log[::2], log.drop(range(1, 600))):
        for score in (model.predict_many, lambda rows: validate(model, rows)):
            with pytest.raises(InputError, match="of its 6,000 rows; give the whole log"):
                score(rows)
    with pytest.raises(InputError, match="holds its future"):
        model.predict_one(log.iloc[100].to_dict())
    model.save("m.model")
    assert "--past" in cli.refuses("predict", "m.model", "today.csv")
    scored = pd.read_csv(io.StringIO(cli("predict", "m.model", "today.csv", "--past=past.csv")))
    assert scored["P(stayed)"].tolist() == pytest.approx(wanted["stayed"][-100:].tolist())
    assert cli("predict", "m.model", "today.csv", "--short-history")


def test_a_run_learns_the_copies_of_a_row_once(cli, log):
    rows = log[:1200].assign(y=log.y.mask(log.index >= 1150))
    copies = pd.concat([rows[100:200].assign(y=None), rows[1100:]])
    flags = ["--id=id", "--time=time", "--delay=1d", "--drop=guest"]
    answers = []
    for table in (rows, pd.concat([copies, rows]).sort_values("time", kind="stable")):
        table.to_csv("day.csv", index=False)
        cli("run", "day.csv", *flags, "--continues", "--save=m.model", "--predictions=p.csv")
        answers.append((Path("p.csv").read_text(), str(load("m.model").rules())))
        Path("m.model").unlink()
    assert answers[0] == answers[1]


def test_a_stale_past_is_refused(card, log):
    today = log[-100:].assign(time=log.time[-100:] + pd.Timedelta("20D"))
    with pytest.raises(InputError, match=r"the past ends 2\dd before"):
        card.score_many(today, past=log[:-100])


def test_no_other_kind_of_file_replaces_a_card(cli, files, card):
    for flag in ("--save", "--report"):
        assert "it is a card" in cli.refuses("run", "sea", flag, "card.json")
    assert load_rules("card.json") == card


def test_rows_that_have_all_their_history_need_no_option(card, log):
    wanted = card.score_many(log)
    for rows in (log[:5], log[:500], log[log.guest.str.endswith("1")]):
        assert card.score_many(rows).equals(wanted[rows.index])
    assert card.score_many(log[-500:], past=log[:-500]).equals(wanted[-500:])
    assert card.score_many(log[-500:].drop(columns="y"), past=log).equals(wanted[-500:])


def test_the_commands_refuse_a_short_past(cli, files, card, log, tmp_path):
    assert predicted(cli, "today.csv", "--past=past.csv") == card.score_many(log)[-100:].tolist()
    for past in ([], ["--past=day.csv"]):
        for command in ("predict today.csv", "validate today.csv", "serve --store=s.db --port=0"):
            name, *more = command.split()
            assert "--short-history" in cli.refuses(name, "card.json", *more, *past)
    assert not (tmp_path / "s.db").exists()
    assert len(predicted(cli, "today.csv", "--short-history")) == 100


def test_a_mistyped_outcome_is_refused(cli, files, log):
    wrong = log.assign(y=log.y.mask(log.index == 9, "canceled"))
    wrong.to_csv("wrong.csv", index=False)
    wrong[["id", "y"]].to_csv("outcomes.csv", index=False)
    log.drop(columns="y").to_csv("rows.csv", index=False)
    for more in (["today.csv", "--past=wrong.csv"], ["rows.csv", "--outcomes=outcomes.csv"]):
        assert "--new-classes" in cli.refuses("predict", "card.json", *more)
        assert predicted(cli, *more, "--new-classes")


def test_copies_of_rows_count_once(cli, files, card, log):
    copies = pd.concat([log[1000:1250], log[2000:2250].assign(y=None)])
    twice = pd.concat([copies, log]).sort_values("time", kind="stable")
    wanted = card.score_many(log)[twice.index].tolist()
    assert card.score_many(twice).tolist() == wanted
    twice.to_csv("twice.csv", index=False)
    assert predicted(cli, "twice.csv") == wanted
    assert predicted(cli, "today.csv", "--past=twice.csv") == wanted[-100:]
    database = sqlite3.connect(":memory:")
    twice.to_sql("log", database, index=False)
    in_sql = pd.read_sql(card.to_sql("log", scores=True), database)
    assert in_sql.sort_values("id").score.tolist() == wanted
    with pytest.raises(InputError, match="id 6 comes twice"):
        card.score_many(
            pd.concat([log, log[5:6].assign(y="cancelled"), log[5:6].assign(y="stayed")])
        )


def test_a_copy_in_the_next_block_counts_once(log):
    stream = read(log[:300].loc[np.repeat(range(300), 2)], **OPTIONS, delay="0s")
    (block,) = stream._uncounted()
    stream._uncounted = lambda: (block[start : start + 51] for start in range(0, 600, 51))
    once = read(log[:300], **OPTIONS, delay="0s").to_frame()
    pd.testing.assert_frame_equal(stream.to_frame()[1::2].reset_index(drop=True), once)


def test_a_history_must_know_when_outcomes_count(card, log):
    with pytest.raises(InputError, match="delay='0s' if outcomes are known at once"):
        fit_card(read(log, **OPTIONS))
    assert prequential(IDRA(), read(log[:1500], **OPTIONS), delay="1d").accuracy > 0.5
    stated = replace(card, recipe=replace(card.recipe, delay="0s"))
    released = replace(card, recipe=replace(card.recipe, delay=None))
    assert released.score_many(log).equals(stated.score_many(log))
    for source in (log, read(log, **OPTIONS)):
        assert validate(released, source).auc == validate(stated, log).auc


def test_a_repeated_option_reads_every_file_or_is_refused(cli, files, log):
    past = log[:-100]
    for name, rows in {"a": past[:3000], "b": past[3000:]}.items():
        rows.drop(columns="y").to_csv(f"rows_{name}.csv", index=False)
        rows[["id", "y"]].to_csv(f"y_{name}.csv", index=False)
    parts = ["--past=rows_a.csv", "--past=rows_b.csv", "--outcomes=y_a.csv", "--outcomes=y_b.csv"]
    assert predicted(cli, "today.csv", *parts) == predicted(cli, "today.csv", "--past=past.csv")
    command = ["predict", "card.json", "today.csv"]
    assert "uses that file" in cli.refuses(*command, *parts, "--output=rows_a.csv")
    assert "more than once" in cli.refuses(*command, "--costs=a.csv", "--costs=b.csv")
    assert "once each" in cli.refuses("serve", "card.json", "--store=s.db", *parts)


def test_a_key_that_has_lost_its_leading_zeros_is_refused(cli, log):
    numbers = log.assign(guest=pd.factorize(log.guest)[0])
    codes = numbers.assign(guest=numbers.guest.map("{:05}".format))
    card = fit_card(read(codes, **OPTIONS, delay="1d"))
    for rows, past in ((numbers, codes), (codes, numbers)):
        with pytest.raises(InputError, match=r"row 1: the key 'guest' got .*leading zeros"):
            card.score_many(rows[-100:], past=past[:-100])
    prequential(model := Scorecard(), read(codes[:-100], **OPTIONS, delay="1d"))
    with pytest.raises(InputError, match="leading zeros"):
        model.predict_proba_many(numbers[-100:])
    with pytest.raises(InputError, match="leading zeros"):
        model.predict_proba_one(numbers.iloc[-1].to_dict())
    both = log[:300].assign(guest=["007", "7", "012"] * 99 + ["12"] * 3)
    assert read(both, **OPTIONS, delay="1d").to_frame().guest_rows.iloc[-1] == 2
