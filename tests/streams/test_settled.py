"""An export whose latest outcomes are still coming in."""

import numpy as np
import pandas as pd
import pytest

from evaluators import validate
from generators import Bookings
from streamrules import DataWarning, InputError, fit_card, load_rules, read


def test_the_quick_outcomes_of_the_last_delay_are_no_evidence():
    log = Bookings(length=9000, seed=1).to_frame()
    recent = log.time > (end := log.time.max()) - pd.Timedelta("21D")
    export = log.assign(y=log.y.where(log.due <= end)).drop(columns="due")
    stream = read(export, id="id", time="time", delay="21d")
    with pytest.warns(DataWarning, match="no fair sample"):
        card = fit_card(stream)
    assert card.population.rows == (~recent).sum()
    result = validate(card, stream)
    assert (result.rows, result.unsettled) == ((~recent).sum(), recent.sum())
    assert validate(card, log).rows == len(log)


def exported(log):
    """Read a log as it was known at the time of its last row."""
    known = log.due <= log.time.max()
    export = log.assign(y=log.y.where(known), due=log.due.where(known))
    return read(export, "y", id="id", time="time", label_time="due")


def test_an_export_gives_the_chances_of_the_whole_log():
    log = Bookings(length=20_000, seed=1).to_frame()
    rate = (log.y == "cancelled").mean()
    with pytest.warns(DataWarning, match="labelled rows after 2025-04-2. .* are left out"):
        card = fit_card(exported(log))
    assert card.predict_proba_many(log).cancelled.mean() == pytest.approx(rate, abs=0.01)
    result = validate(card, exported(log))
    assert result.rows == card.population.rows == len(log) - result.unsettled
    assert result.positive_rate == pytest.approx((log.y[: result.rows] == "cancelled").mean(), 0.01)
    as_of_then = fit_card(Bookings(length=20_000, seed=1), until=log.time.max())
    assert as_of_then.population.rows == pytest.approx(result.rows, abs=5)
    assert fit_card(Bookings(length=20_000, seed=1)).population.rows == len(log)


def test_an_export_that_is_shorter_than_the_waits_is_refused():
    with pytest.raises(InputError, match="too few rows are old enough"):
        fit_card(exported(Bookings(length=2000, seed=1).to_frame()))


def test_waits_that_a_feature_explains_leave_no_row_out():
    log = Bookings(length=6000, seed=1).to_frame()
    is_missed = np.random.default_rng(1).random(len(log)) < (log.lead_days / 25) ** 2
    log = log.assign(y=is_missed * 1, due=log.time + pd.to_timedelta(log.lead_days, "D"))
    assert fit_card(exported(log)).population.rows == (log.due <= log.time.max()).sum()


def test_copies_of_rows_are_fitted_to_and_judged_once():
    log = Bookings(length=3000, seed=1).to_frame()
    options = {"id": "id", "time": "time", "label_time": "due", "sort": True}
    twice = read(pd.concat([log, log[1000:1500]]), "y", **options)
    card = fit_card(twice)
    assert card.fingerprint == fit_card(read(log, "y", **options)).fingerprint
    assert validate(card, twice).rows == len(log)


def test_an_open_end_shows_without_label_times():
    log = Bookings(length=12_000, seed=1).to_frame()
    export = log.assign(y=log.y.where(log.due <= log.time.max())).drop(columns="due")
    with pytest.warns(DataWarning, match="still coming in"):
        card = fit_card(read(export, id="id", time="time", positive="cancelled"))
    chance = card.predict_proba_many(log)["cancelled"].mean()
    assert chance == pytest.approx((log.y == "cancelled").mean(), abs=0.02)


def test_a_short_complete_log_is_fitted_to_all_the_outcomes_before_its_holdout(cli):
    cli("fit", "bookings:length=3000,seed=1", "--output=card.json")
    log = Bookings(length=3000, seed=1).to_frame()[:2400]
    population = load_rules("card.json").population
    assert (population.rows, population.rate) == (2400, (log.y == "cancelled").mean())
