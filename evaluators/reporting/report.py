"""A comparison as one HTML page that needs nothing else."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pandas as pd

from evaluators.reporting import lives, plots
from evaluators.reporting.options import FIGURE_SIZE
from evaluators.scoring.tables import footnote, shown_columns
from streamrules import drawing
from streamrules.data.values import format_measure
from streamrules.measures import meanings
from streamrules.rules import EnsembleRules
from streamrules.rules.export import page

if TYPE_CHECKING:
    from evaluators.results import Comparison, RegressionResult, Result

_SIZE = (5.2, 3.0)
_RULES_SHOWN = 100
_EVENTS_SHOWN, _PERIODS_SHOWN = 12, 6
_FIGURES = {
    "accuracy": ("Accuracy along the stream", "The share of right answers in each window."),
    "cumulative_accuracy": ("Cumulative accuracy", "The share of right answers so far."),
    "auc": ("AUC along the stream", "How well positives are ranked first: 0.5 is chance."),
    "average_precision": ("Average precision", "By chance it equals the positive rate."),
    "log_loss": ("Log loss", "How far the probabilities are from the truth: lower is better."),
    "mean_probability": ("Mean probability", "It should follow the positive rate."),
    "lift": ("Lift", "Positives in each tenth of the ranking, over those of a random tenth."),
    "rmse": ("Root mean squared error", "In the target's own units: lower is better."),
    "r2": ("R²", "The share of each window's variance that is explained."),
    "coverage": ("Coverage", "The share of targets within their 90% prediction interval."),
    "calibration": (
        "Calibration",
        "On the diagonal, a probability of 80% comes true 80% of the time.",
    ),
}


def render(results: Comparison, title: str) -> str:
    """Return the HTML of the report on a run."""
    first = next(iter(results.values()))
    overall, over_time = _figure_names(first)
    return page.template("evaluators.reporting", "report.html").render(
        title=title,
        first=first,
        findings=results.findings,
        sentences=[_sentence(result) for result in results.values()],
        facts=_facts(results, first),
        learners=[_section(result) for result in results.values()],
        table=_measures(results, first),
        note=footnote(first),
        overall=[_figure(results, name) for name in overall],
        over_time=[_figure(results, name) for name in over_time],
        events_shown=_EVENTS_SHOWN,
    )


def _facts(results: Comparison, first: Result | RegressionResult) -> dict[str, str]:
    facts = {**first.setting.stream, "Rows": f"{first.rows_read:,} read, {first.rows:,} scored"}
    if "time" in first.windows:
        times = first.windows["time"]
        facts["Period"] = f"windows that end from {times.iloc[0]} to {times.iloc[-1]}"
    if told := [name for name, result in results.items() if result.told_horizon]:
        facts["Told how late labels come"] = ", ".join(told)
    learners = {f"Learner {name}": result.setting.learner for name, result in results.items()}
    return facts | {heading: words for heading, words in learners.items() if words}


def _sentence(result: Result | RegressionResult) -> str:
    if result.numeric:
        usual = format_measure(result.baseline_measures["mean"]["mae"])
        error = format_measure(result.mae)
        return f"{result.name} missed by {error} on average, and the mean by {usual}."
    text = (
        f"{result.name} was right for {result.accuracy:.1%} of the rows, and the commonest class "
        f"so far for {result.baselines['majority']:.1%}."
    )
    ranking = f"It ranked {result.positive} with an AUC of {result.auc:.3f}, where chance has 0.5."
    return f"{text} {ranking}" if _has_ranking(result) else text


def _has_ranking(result: Result | RegressionResult) -> bool:
    return not result.numeric and result.positive is not None and not math.isnan(result.auc)


def _measures(results: Comparison, first: Result | RegressionResult) -> pd.DataFrame:
    """Return a line per measure, so that the table fits a page however many there are."""
    table, rate = results.table(baselines=True), first.positive_rate
    if _has_ranking(first) and 0 < rate < 1:
        loss = -rate * math.log(rate) - (1 - rate) * math.log(1 - rate)
        chance = {"auc": 0.5, "average_precision": rate, "ks": 0.0, "mean_probability": rate}
        table.loc["(true rate)"] = pd.Series({**chance, "log_loss": loss, "brier": rate - rate**2})
    lines = shown_columns(table, first).iterrows()
    return meanings.measures_table({str(learner): dict(line) for learner, line in lines})


def _figure_names(result: Result | RegressionResult) -> tuple[list[str], list[str]]:
    """Choose the figures of all the rows, and those along the stream."""
    if result.numeric:
        return [], ["rmse", "r2", "coverage"] if result.coverage >= 0 else ["rmse", "r2"]
    accuracy = ["accuracy", "cumulative_accuracy"]
    if not _has_ranking(result):
        return ["calibration"], accuracy
    ranking = ["auc", "average_precision", "log_loss", "mean_probability"]
    is_rare = meanings.is_rare(result.positive_rate)
    return ["lift", "calibration"], [*ranking, "accuracy"] if is_rare else [*accuracy, *ranking]


def _figure(results: Comparison, name: str) -> tuple[str, str, str]:
    """Return a figure's heading, caption and picture."""
    ax = plots.blank_axes(_SIZE)
    if name == "calibration":
        plots.calibration({learner: result.calibration for learner, result in results.items()}, ax)
    else:
        results.plot(name, ax=ax, baselines=True)
    return *_FIGURES[name], drawing.svg(ax.figure)


def _section(result: Result | RegressionResult) -> dict[str, object]:
    section: dict[str, object] = {"result": result, "tables": _tables(result), "rule_sets": {}}
    if not result.history:
        return section
    final = result.history[max(result.history)]
    members = final.by_title() if isinstance(final, EnsembleRules) else {"": final}
    section["rule_sets"] = {name: page.section(members[name], _RULES_SHOWN) for name in members}
    if result.rule_log is not None:
        with drawing.in_readers_fonts():
            picture = lives.draw(result, _EVENTS_SHOWN, FIGURE_SIZE[0], is_shown=False).figure
        section |= {"lives": drawing.svg(picture), "periods": list(_events_by_period(result))}
    return section


def _events_by_period(result: Result | RegressionResult) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield a heading and the widest rules' events for the latest drifts, or alarms, or the run."""
    near = result.rows_read // 20
    periods = (
        [("The drift at", s.middle, s.begin + 1, s.end + 2 * near) for s in result.spans]
        or [("The alarm at", row, row - near // 5, row + near) for row in result.alarms]
        or [("Up to", result.rows_read, 0, result.rows_read)]
    )
    for words, row, first, last in periods[-_PERIODS_SHOWN:]:
        events = result.rule_events[result.rule_events["row"].between(first, last)]
        counts = [f"{n:,} {event}" for event, n in events["event"].value_counts().items()]
        heading = f"{words} row {row:,}"
        if "time" in result.windows:
            later = result.windows["time"][result.windows["row"] >= row]
            heading += "".join(f", by {time}" for time in later.head(1))
        widest = events.sort_values("support", ascending=False, kind="stable").head(_EVENTS_SHOWN)
        shown = widest.sort_index().dropna(axis="columns", how="all")
        yield f"{heading}: {', '.join(counts) or 'no events'}", shown


def _tables(result: Result | RegressionResult) -> dict[str, pd.DataFrame]:
    tables = {}
    if not result.numeric:
        if _has_ranking(result):
            tables["Lift by tenth"] = result.lift.reset_index()
        confusion = result.confusion.rename(columns="predicted {}".format)
        if result.unanswered:
            confusion["no answer"] = result.per_class.support - confusion.sum(axis="columns")
        tables["Confusion matrix"] = confusion.reset_index()
        tables["By class"] = result.per_class.reset_index()
    if result.drifts:
        tables["Known drifts"] = result.recovery
    return tables
