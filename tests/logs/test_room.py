"""The meter of how many labels are on their way."""

import json

import numpy as np
import pytest

from streamrules.logs.room import HorizonMeter


@pytest.mark.parametrize("n_learned", [0, 3, 20_000])
@pytest.mark.parametrize("in_order", [True, False])
def test_a_saved_meter_is_whole_and_small_while_labels_come_in_order(n_learned, in_order):
    meter, numbers = HorizonMeter(), np.arange(50_000)
    for part in meter.cut(numbers):
        meter.ask(len(part))
    numbers = numbers if in_order else np.random.default_rng(0).permutation(numbers)
    for number in numbers[:n_learned]:
        meter.learn(number)
    written = json.dumps(meter.to_saved())
    assert vars(HorizonMeter.from_saved(json.loads(written))) == vars(meter)
    assert len(meter.open) > 40_000
    assert len(written) < 1000 or not in_order
