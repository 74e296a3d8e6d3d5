"""The waiting room, and its meter of how many labels are on their way."""

import json

import numpy as np
import pandas as pd
import pytest

from streamrules import read
from streamrules.logs.room import Handover, HorizonMeter, WaitingRoom
from streamrules.logs.schedule import Schedule
from streamrules.logs.timing import Timing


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


@pytest.mark.parametrize(("id", "waiting"), [(None, [8, 9, 10, 11]), ("n", [2, 3, 8, 9, 10, 11])])
def test_rows_without_labels_count_towards_a_delay_across_files(id, waiting):
    labels = ["a", "b", None, None, *"abababab"]
    (log,) = read(pd.DataFrame({"n": range(12), "row": range(12), "y": labels}), id=id).blocks()
    room, learned_after = WaitingRoom(), {}
    for start in (0, 4, 8):
        schedule = Schedule(Timing(4), handover=Handover((), room, continues=True))
        for batch in schedule.batches([log[start : start + 4]]):
            pairs = zip(batch.train, batch.due, strict=True)
            learned_after |= {x["row"]: start + due for (x, y), due in pairs if y}
        schedule.finish()
    assert learned_after == {row: row + 5 for row in (0, 1, 4, 5, 6, 7)}
    assert list(room.rows) == waiting
