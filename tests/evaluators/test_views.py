"""The picture of the rules' lives, the events in a report, and what a notebook shows."""

import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn.tree import DecisionTreeClassifier

from evaluators import experiment, prequential, prequential_folds
from evaluators.reporting.lives import chief_lives
from generators import SEA
from streamrules import IDRA, VFDR, BatchLearner, Scorecard, ScorecardRegressor, drawing
from streamrules.errors import InputError

NAME = "<b>$x_$"
ROWS = [({NAME: n % 2}, (n % 2 == 0) == (n < 2000)) for n in range(6000)]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def test_the_chief_rules_are_wide_and_lasting_or_touched_by_a_drift():
    lines = [
        (0, 1, "born", 0.3, "a"),
        (0, 2, "born", 0.2, "a"),
        (0, 3, "born", 0.9, "a"),
        (0, 4, "born", 0.5, "a"),
        (10, 3, "demoted", 0.9, "a"),
        (50, 2, "changed", 0.2, "b"),
    ]
    log = pd.DataFrame(lines, columns=["row", "rule", "event", "support", "verdict"])
    flipped, wide = chief_lives(log.assign(member=1), 100, 2)
    assert flipped[["rule", "row", "until"]].to_numpy().tolist() == [[2, 0, 50], [2, 50, 100]]
    assert wide["rule"].tolist() == [4]


def test_the_chief_rules_leave_no_period_blank():
    lines = [(0, rule, "born", 0.5, "a") for rule in range(5)]
    lines += [(50, rule, "removed", 0.5, "a") for rule in range(5)] + [(60, 9, "born", 0.1, "b")]
    log = pd.DataFrame(lines, columns=["row", "rule", "event", "support", "verdict"])
    assert chief_lives(log.assign(member=1), 100, 3)[-1]["rule"].tolist() == [9]


def test_a_flipped_rule_changes_its_colour_and_keeps_its_text():
    ax = prequential(IDRA(fading=0.5), ROWS, history=True).plot_rules(width=3.4)
    first_lane = [line for line in ax.lines if list(line.get_ydata()) == [0, 0]]
    assert first_lane[0].get_color() != first_lane[-1].get_color()
    assert first_lane[-1].get_xdata()[-1] == len(ROWS)
    assert "&lt;b&gt;$x_$" in drawing.svg(ax.figure)


def test_a_regressor_has_lives_too():
    rows = [(x, 3.0 * y) for x, y in ROWS]
    ax = prequential(ScorecardRegressor(), rows, history=True).plot_rules()
    assert ax.figure.axes[0].get_ylabel() == "RMSE"
    assert ax.texts


def test_lives_need_history():
    with pytest.raises(InputError, match="history=True"):
        prequential(IDRA(), ROWS[:10]).plot_rules()


def test_a_report_has_the_events_after_each_drift(tmp_path):
    stream = SEA(thresholds=(9, 15), concept_length=10_000, seed=1)
    result = prequential(VFDR(adaptive=True), stream, history=True)
    result.report(tmp_path / "run.html")
    after = (tmp_path / "run.html").read_text().split("The drift at row 10,000:")[1]
    removals = result.rule_events.query("event == 'removed' and row > 10_000")
    assert ">removed<" in after
    assert f">{removals['row'].iloc[0]:,}<" in after


def test_a_notebook_shows_users_text_as_text(tmp_path):
    learner = IDRA(warmup=10)
    assert "nothing has been learned" in learner._repr_html_()
    assert "BatchLearner" in BatchLearner(DecisionTreeClassifier())._repr_html_()
    folds = prequential_folds(
        learner, [(x, NAME * y or "no") for x, y in ROWS[:50]], 2, positive=NAME
    )
    prequential(learner, ROWS[:50])
    plan = {"learners": {NAME: "idra"}, "streams": {"SEA": "sea:concept_length=50"}}
    for shown in (learner, folds, folds["fold 1"], experiment(plan, output=tmp_path)):
        page = shown._repr_html_()
        assert "<table" in page
        assert "&lt;b&gt;$x_$" in page


def test_a_cards_picture_shows_its_score_turning_at_a_drift():
    stream = SEA(thresholds=(7, 14), concept_length=1500, seed=1)
    figure = prequential(Scorecard(), stream, history=500).plot_rules().figure
    (panel,) = [ax for ax in figure.axes if "score" in ax.get_ylabel()]
    scores = panel.lines[0].get_ydata()
    assert scores[2] * scores[-1] < 0
