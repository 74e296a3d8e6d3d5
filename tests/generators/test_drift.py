import pytest
from river.datasets import synth

from evaluators import prequential
from generators import SEA, Drift, Mislabel
from streamrules import IDRA, InputError


def concept(label, n):
    return [({"i": i}, label) for i in range(n)]


@pytest.mark.parametrize("width", [0, 1])
def test_an_abrupt_change_is_at_its_row(width):
    stream = Drift([concept("old", 9000), concept("new", 10)], [5000], width=width)
    assert list(stream) == concept("old", 5000) + concept("new", 10)
    assert stream.drifts == (5000,)


def test_a_gradual_change_mixes_only_within_its_width():
    stream = Drift([concept("old", 9000), concept("new", 3000)], [3000], width=2000, seed=0)
    labels = [y for _, y in stream]
    assert (set(labels[:2000]), set(labels[4000:])) == ({"old"}, {"new"})
    shares = [labels[start : start + 1000].count("new") / 1000 for start in (2000, 3000)]
    assert shares == pytest.approx([0.25, 0.75], abs=0.05)


def test_a_concept_that_runs_out_hands_over_and_no_row_is_lost():
    rows = list(Drift([concept("old", 55), concept("new", 500)], [100], width=100, seed=0))
    assert sorted(rows, key=lambda row: row[1]) == concept("new", 500) + concept("old", 55)


def test_a_late_narrow_change():
    stream = Drift([SEA(concept_length=70_000), SEA(thresholds=[99])], [250_000], width=50)
    labels = [y for block in stream.blocks() for y in block.labels.tolist()]
    assert any(labels[249_900:249_975])
    assert not any(labels[250_025:])


def test_a_recurring_concept_goes_on_where_it_stopped():
    a, b = concept("a", 9), concept("b", 9)
    assert list(Drift([a, b, a], [2, 3], length=5)) == [a[0], a[1], b[0], a[2], a[3]]


@pytest.mark.parametrize(
    "make", [lambda i: SEA(thresholds=[i], seed=1), lambda i: synth.SEA(i, seed=1)]
)
def test_concepts_with_one_seed_do_not_replay_each_other(make):
    stream = Drift([make(0), make(1)], [50], length=100)
    assert len({tuple(x.values()) for x, _ in stream}) == 100
    assert list(stream) == list(stream)


def test_mislabelling_any_stream_is_exact_and_keeps_the_drifts():
    clean = Drift([synth.LED(seed=1), synth.LED(seed=2)], [1500], length=3000)
    noisy = Mislabel(clean, 0.1, seed=1)
    assert [x for x, _ in noisy] == [x for x, _ in clean]
    assert sum(a[1] != b[1] for a, b in zip(clean, noisy, strict=True)) == 300
    assert prequential(IDRA(), noisy).drifts == (1500,)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Drift([SEA(), SEA()], [1, 2]), "2 streams need 1 positions"),
        (lambda: Drift([SEA()] * 3, [100, 120], width=50), "leave room"),
        (lambda: Drift([iter([]), SEA()], [5]), "cannot be replayed"),
        (lambda: list(Drift([concept(0, 3), SEA()], [5])), "ran out at row 3"),
        (lambda: prequential(IDRA(), Drift([SEA(), synth.SEA()], [5])), "never ends"),
        (lambda: Mislabel(SEA(), 5), "share must be from 0 to 1"),
    ],
)
def test_mistakes(build, message):
    with pytest.raises(InputError, match=message):
        build()


def test_wrapped_generators_with_one_seed_do_not_replay_their_features():
    concepts = [Mislabel(SEA(seed=1), 0.1, seed=1) for _ in range(2)]
    rows = [x for x, _ in Drift(concepts, [5], length=10)]
    assert rows[:5] == [x for x, _ in concepts[1].take(5)] != rows[5:]
