import subprocess
import sys

import numpy as np
import pytest

from generators import SEA
from streamrules import InputError
from streamrules.data.block import Block


def arrays(stream):
    block = Block.join(list(stream.blocks()))
    return block.columns["x1"] + block.columns["x2"], np.array(block.labels.tolist())


def test_each_concept_starts_at_its_row():
    total, labels = arrays(SEA(thresholds=(-1, 21, 9), concept_length=9000, seed=0))
    assert (labels == (total > np.repeat([-1, 21, 9], 9000))).all()


def test_noise_blurs_the_border_by_a_share_of_the_range():
    total, labels = arrays(SEA(thresholds=[9], noise=0.1, seed=0))
    assert 0.9 < np.abs(total - 9)[labels != (total > 9)].max() <= 1


def test_mislabelling_is_exact_and_leaves_the_features():
    clean, flipped, noisy = (
        arrays(SEA(seed=3, **s)) for s in ({}, {"mislabel": 0.05}, {"noise": 1})
    )
    assert (clean[0] == flipped[0]).all()
    assert (clean[0] == noisy[0]).all()
    assert (clean[1] != flipped[1]).sum() == 3000


def test_a_threshold_can_move_gradually():
    total, labels = arrays(SEA(thresholds=(5, 15), concept_length=2000, transition=1000, seed=0))
    moving = 5 + 10 * (np.arange(1000) + 0.5) / 1000
    assert (labels == (total > np.r_[[5] * 1500, moving, [15] * 1500])).all()


def test_replays_are_identical_even_without_a_seed():
    stream = SEA(concept_length=300, mislabel=0.1)
    assert list(stream) == list(stream)
    assert list(stream.take(1000)) == list(stream)[:1000]
    assert list(stream) != list(SEA(concept_length=300, mislabel=0.1))
    assert len({x["x1"] for x, _ in stream}) == 1200
    assert {type(y) for _, y in stream} == {bool}


@pytest.mark.parametrize(
    ("setting", "message"),
    [({"noise": 10}, "noise must be from 0 to 1"), ({"thresholds": ()}, "thresholds")],
)
def test_bad_arguments(setting, message):
    with pytest.raises(InputError, match=message):
        SEA(**setting)


def test_it_loads_no_other_generator_and_no_plugins():
    code = "from generators import SEA; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    related = {name for name in loaded if name.startswith(("generators.", "streamrules.plugins"))}
    assert related == {"generators.base", "generators.sea"}
