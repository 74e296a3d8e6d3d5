"""The slips of a night shift: each leaves the clean chain's model, or is refused."""

import errno
import json
import os
import sqlite3
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import streamrules
from evaluators import prequential
from evaluators.results import Comparison
from streamrules import IDRA, InputError, read
from streamrules.base import modelfile
from streamrules.logs.recipe import Recipe
from streamrules.logs.room import WaitingRoom
from streamrules.logs.slips import check_classes
from tests.samples import fingerprint

pytestmark = pytest.mark.filterwarnings("ignore::streamrules.DataWarning")
PER_DAY, FIRST_DAYS = 100, 14
TIMED = ["--time=at", "--delay=2d"]
SETUPS = {
    "history": [*TIMED, "--id=id", "--history=who", "--otherwise=kept", "--continues"],
    "no ids": [*TIMED, "--drop=id", "--history=who", "--continues"],
    "no sequel": [*TIMED, "--drop=id"],
    "no times": ["--drop=id", "--drop=at"],
}


def orders(days=FIRST_DAYS + 3):
    random, n = np.random.default_rng(0), days * PER_DAY
    at = pd.Timestamp("2020-03-01") + pd.to_timedelta(np.arange(n) * 86_400 // PER_DAY, "s")
    amount = random.integers(1, 10, n)
    y = np.where(random.random(n) < amount / 20, "returned", "kept")
    who = random.choice(list("abcdef"), n)
    return pd.DataFrame({"id": range(n), "at": at, "who": who, "amount": amount, "y": y})


LOG = orders()
START = FIRST_DAYS * PER_DAY
DAY = LOG[START : START + PER_DAY]


def saved(log, name="day.csv"):
    log.to_csv(name, index=False)
    return name


def with_last(log, **cells):
    return pd.concat([log[:-1], log[-1:].assign(**cells)])


def begin(cli, options, log=LOG[:START]):
    """Start a chain, and return the arguments that go on with it."""
    cli("run", saved(log), "--learner=idra", *options, "--save=m")
    return ["--resume=m", "--save=m", *({"--continues"} & {*options})]


def state():
    model, extra = modelfile.read(Path("m"))
    return fingerprint(model), extra


def full_disk(*_, **__):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize(("seed", "setup"), list(enumerate(SETUPS)))
def test_a_night_shift_gives_the_clean_chain_s_model(cli, monkeypatch, seed, setup):
    monkeypatch.setattr(Comparison, "report", full_disk)
    random, starts = np.random.default_rng(seed), (START, START + PER_DAY)
    go_on, clean = begin(cli, SETUPS[setup]), []
    first = Path("m").read_bytes()
    for start in starts:
        cli("run", saved(LOG[start : start + PER_DAY]), *go_on)
        clean.append(state())

    Path("m").write_bytes(first)
    for start, expected in zip(starts, clean, strict=True):
        day, before = LOG[start : start + PER_DAY], Path("m").read_bytes()
        shared = random.integers(20 if setup == "no times" else 1, 150)
        leap = pd.Timedelta(days=random.integers(16, 4000))
        slips = [
            (LOG[start - PER_DAY : start], [], "has had"),
            (LOG[start - shared : start + PER_DAY], [], "has had"),
            (day, ["--report=r.html"], "No space"),
            (with_last(day, y="retruned"), [], "--new-classes"),
            (with_last(day, at=day["at"].max() + leap), [], "--max-step"),
        ][: 4 if setup == "no times" else 5]
        for place in random.permutation(len(slips)):
            rows, more, cause = slips[place]
            assert cause in cli.refuses("run", saved(rows), *go_on, *more)
            assert Path("m").read_bytes() == before
        cli("run", saved(day), *go_on)
        assert state() == expected


@pytest.mark.parametrize("setup", ["history", "no ids"])
def test_a_row_a_little_late_is_taken_and_the_history_stays(cli, setup):
    go_on = begin(cli, SETUPS[setup])
    late = LOG[START - 2 : START - 1].assign(id=-1, amount=99)
    cli("run", saved(pd.concat([late, DAY])), *go_on)
    assert streamrules.load("m").key_history.to_saved()["rows"] == START + PER_DAY + 1
    assert "has had rows up to" in cli.refuses("run", saved(LOG[:1].assign(id=-2)), *go_on)


def test_rows_that_are_alike_by_chance_are_taken_but_not_a_day_twice(cli):
    log = LOG.assign(at=LOG["at"].dt.date)
    go_on = begin(cli, SETUPS["no sequel"], log[: START - 50])
    cli("run", saved(log[START - 50 : START]), *go_on)
    assert "has had" in cli.refuses("run", saved(log[START - PER_DAY :]), *go_on)


@pytest.mark.parametrize("n_shared", [1, 7])
def test_a_short_overlap_shows_without_times_or_ids(cli, n_shared):
    log = LOG.assign(amount=np.random.default_rng(0).random(len(LOG)))
    go_on = begin(cli, SETUPS["no times"], log[:START])
    assert "has had" in cli.refuses("run", saved(log[START - n_shared :]), *go_on)
    cli("run", saved(log[START:]), *go_on)


@pytest.mark.parametrize("setup", SETUPS)
def test_a_day_without_rows_leaves_the_chain_as_it_was(cli, setup):
    go_on = begin(cli, SETUPS[setup])
    first = Path("m").read_bytes()
    cli("run", saved(DAY), *go_on)
    clean = state()
    Path("m").write_bytes(first)
    cli("run", saved(DAY[:0]), *go_on, "--json", "--predictions=p.csv", "--report=r.html")
    for day in (DAY[:0], DAY):
        cli("run", saved(day), *go_on)
    assert state() == clean


def test_a_day_without_rows_still_brings_outcomes_to_a_regressor(cli):
    log, options = LOG[:200].drop(columns="y"), [*TIMED, "--id=id", "--continues", "--save=m"]
    known = log.assign(amount=log["amount"].where(log.index < 199))
    cli("run", saved(known), "--task=regression", *options)
    outcomes = saved(log[["id", "amount"]][199:], "outcomes.csv")
    cli("run", saved(log[:0]), "--resume=m", *options, "--outcomes", outcomes, "--report=r.html")
    waiting = WaitingRoom.from_saved(modelfile.read(Path("m"))[1]["waiting"]).rows.values()
    assert None not in [row.label for row in waiting]


def test_python_keeps_a_history_too():
    options = {"id": "id", "time": "at", "delay": "2d", "history": ["who"]}
    prequential(model := IDRA(), read(LOG[:300], **options))
    for stream in (read(LOG[200:300]), read(LOG[300:], **options | {"history": ["amount"]})):
        with pytest.raises(InputError, match="past="):
            prequential(model, stream)
    assert model.key_history.to_saved()["rows"] == 300


def test_the_options_allow_a_gap_and_a_class(cli):
    go_on = begin(cli, SETUPS["history"])
    later = with_last(DAY, y="lost").assign(at=DAY["at"] + pd.Timedelta(days=40))
    assert "line 2: " in cli.refuses("run", saved(later), *go_on, "--new-classes", "--max-step=30d")
    cli("run", "day.csv", *go_on, "--new-classes", "--max-step=41d")
    later = later.assign(at=later["at"] + pd.Timedelta(days=70))  # The log has shown such gaps now.
    cli("run", saved(later), *go_on)
    assert "lost" in streamrules.load("m").classes


def test_the_real_time_since_the_last_file_is_no_leap(cli):
    go_on = begin(cli, SETUPS["history"])
    os.utime("m", (time.time() - 35 * 86_400,) * 2)
    cli("run", saved(DAY.assign(at=DAY["at"] + pd.Timedelta(days=40))), *go_on)
    cli("run", saved(DAY[:1].assign(at=pd.Timestamp.now())), *go_on)


def test_which_labels_are_no_slips():
    recipe = Recipe(positive="fraud", otherwise="0", delay="1d")
    check_classes(["typo"], ["a", "b"], 999, recipe)
    check_classes(["b", "fraud", 0, "listed"], ["a"], 1000, recipe, ["listed"])
    with pytest.raises(InputError, match="'typo' is not one of the classes 'a', 'b'"):
        check_classes(["b", "typo"], ["a"], 1000, recipe)


def test_a_stray_outcome_for_a_waiting_row_is_refused(cli):
    go_on = begin(cli, [*TIMED, "--id=id", "--continues"], with_last(LOG[:START], y=None))
    saved(pd.DataFrame({"id": [START - 1], "y": "retruned"}), "outcomes.csv")
    assert "--new-classes" in cli.refuses("run", saved(DAY), *go_on, "--outcomes=outcomes.csv")


@pytest.mark.parametrize(("delay", "n_foreseen"), [("2d", 199), ("150", 150)])
def test_rows_whose_future_the_model_has_seen_are_not_scored(cli, delay, n_foreseen):
    go_on = begin(cli, ["--id=id", "--time=at", f"--delay={delay}"])
    first = json.loads(cli("run", saved(DAY), *go_on, "--continues", "--json"))
    assert "100 rows were not scored" in cli.err
    second = json.loads(cli("run", saved(LOG[START + PER_DAY :]), *go_on, "--json"))
    assert (first["rows"], second["rows"]) == (0, 300 - n_foreseen)


@pytest.mark.slow
def test_no_waiting_row_is_dropped(cli):
    log = pd.DataFrame({"id": range(100_010), "a": 1, "y": None})
    begin(cli, ["--id=id", "--continues"], with_last(log, y="kept"))
    assert "100,009 rows wait" in cli.err


def test_no_output_replaces_a_store_or_a_model(cli):
    begin(cli, SETUPS["no times"], LOG[:50])
    with sqlite3.connect("s.db") as store:
        store.execute("CREATE TABLE facts (name)")
    store.close()
    for name, kind in (("s.db", "store"), ("m", "model")):
        assert f"is a {kind}" in cli.refuses("fit", "day.csv", "--output", name)
        assert f"is a {kind}" in cli.refuses("run", "day.csv", "--report", name)
    assert "is a store" in cli.refuses("run", "day.csv", "--save=s.db")
    assert "is a store" in cli.refuses("backup", "m", "--output=s.db")
    assert "is a model" in cli.refuses("backup", "s.db", "--output=m")


def test_labels_without_their_times_are_refused(cli):
    log = LOG[:200].assign(known=LOG["at"] + pd.Timedelta(days=1))
    go_on = begin(cli, ["--id=id", "--time=at", "--label-time=known", "--target=y"], log)
    assert "'known' is missing" in cli.refuses("run", saved(LOG[200:300]), *go_on)
    cli("run", "day.csv", *go_on, "--delay=1d")
