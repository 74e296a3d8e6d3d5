"""An export whose latest outcomes are still coming in."""

import pandas as pd
import pytest

from evaluators import validate
from generators import Bookings
from streamrules import DataWarning, fit_card, read


def test_the_quick_outcomes_of_the_last_delay_are_no_evidence():
    log = Bookings(length=9000, seed=1).to_frame()
    recent = log.time > (end := log.time.max()) - pd.Timedelta("21d")
    export = log.assign(y=log.y.where(log.due <= end)).drop(columns="due")
    stream = read(export, id="id", time="time", delay="21d")
    with pytest.warns(DataWarning, match="no fair sample"):
        card = fit_card(stream)
    result = validate(card, stream)
    assert (result.rows, result.unsettled) == ((~recent).sum(), recent.sum())
    assert validate(card, log).rows == len(log)
