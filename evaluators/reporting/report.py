"""A comparison as one HTML page that needs nothing else."""

import math
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from evaluators.reporting import plots
from evaluators.results import comparison
from streamrules import drawing
from streamrules.data.values import figure
from streamrules.measures import meanings
from streamrules.rules import EnsembleRules
from streamrules.rules.export import page

_SIZE = (5.2, 3.0)
_RULES_SHOWN = 100
_CHANGES_SHOWN = 12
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


def render(results: Any, title: str) -> str:
    """Return the page for a `Comparison`."""
    first = next(iter(results.values()))
    learners = [_learner(result) for result in results.values()]
    return page.template("evaluators.reporting", "report.html").render(
        title=title,
        first=first,
        findings=results.findings,
        sentences=[_sentence(result) for result in results.values()],
        facts=_facts(results),
        learners=learners,
        table=_measures(results),
        note=comparison.note(first),
        baselines="The baselines, in brackets, know no feature.",
        overall=[_figure(results, name) for name in _overall(first)],
        over_time=[_figure(results, name) for name in _over_time(first)],
        changes_shown=_CHANGES_SHOWN,
    )


def _facts(results: Any) -> dict[str, str]:
    first = next(iter(results.values()))
    facts = {**first.setting.stream, "Rows": f"{first.rows_read:,} read, {first.rows:,} scored"}
    if "time" in first.windows:
        times = first.windows["time"]
        facts["Period"] = f"windows that end from {times.iloc[0]} to {times.iloc[-1]}"
    learners = {f"Learner {name}": own.setting.learner for name, own in results.items()}
    if told := [name for name, own in results.items() if own.told_horizon]:
        facts["Told how late labels come"] = ", ".join(told)
    return facts | {name: words for name, words in learners.items() if words}


def _sentence(result: Any) -> str:
    if _is_numeric(result):
        usual = figure(result.baseline_measures["mean"]["mae"])
        return f"{result.name} missed by {figure(result.mae)} on average, and the mean by {usual}."
    right = f"was right for {result.accuracy:.1%} of the rows, and the commonest class so far for"
    ranks = f" It ranked {result.positive} with an AUC of {result.auc:.3f}, where chance has 0.5."
    return f"{result.name} {right} {result.baselines['majority']:.1%}." + ranks * _ranks(result)


def _is_numeric(result: Any) -> bool:
    return "rmse" in result.windows


def _ranks(result: Any) -> bool:
    return result.positive is not None and not math.isnan(result.auc)


def _measures(results: Any) -> pd.DataFrame:
    """Return a line per measure, so that the table fits a page however many there are."""
    first, table = next(iter(results.values())), results.table(baselines=True)
    if _ranks(first) and 0 < (rate := first.positive_rate) < 1:
        loss = -rate * math.log(rate) - (1 - rate) * math.log(1 - rate)
        chance = {"auc": 0.5, "average_precision": rate, "ks": 0.0, "mean_probability": rate}
        table.loc["(true rate)"] = pd.Series({**chance, "log_loss": loss, "brier": rate - rate**2})
    table = comparison.shown_columns(table, first).T
    names = table.index.map(meanings.title).rename("Measure")
    return (
        table.assign(**{"What it means": table.index.map(meanings.meaning)})
        .set_axis(names)
        .reset_index()
    )


def _overall(result: Any) -> list[str]:
    if _is_numeric(result):
        return []
    return ["lift", "calibration"] if _ranks(result) else ["calibration"]


def _over_time(result: Any) -> list[str]:
    if _is_numeric(result):
        return ["rmse", "r2", *["coverage"] * (result.coverage >= 0)]
    accuracy = ["accuracy", "cumulative_accuracy"]
    if not _ranks(result):
        return accuracy
    ranking = ["auc", "average_precision", "log_loss", "mean_probability"]
    return (
        [*ranking, "accuracy"]
        if comparison.is_rare(result.positive_rate)
        else [*accuracy, *ranking]
    )


def _figure(results: Any, name: str) -> tuple[str, str, str]:
    ax: Axes = plots.blank_axes(_SIZE)
    if name == "calibration":
        plots.calibration({name: result.calibration for name, result in results.items()}, ax)
    else:
        results.plot(name, ax=ax, baselines=True)
    return *_FIGURES[name], drawing.svg(ax.figure)


def _learner(result: Any) -> dict[str, Any]:
    section = {"result": result, "tables": _tables(result), "rule_sets": {}}
    if result.history:
        rules = result.history[max(result.history)]
        members = rules.by_member() if isinstance(rules, EnsembleRules) else {"": rules}
        section["rule_sets"] = {n: page.section(own, _RULES_SHOWN) for n, own in members.items()}
        section["periods"] = list(result.changes.groupby(["after_row", "by_row"]))[::-1]
        section["times"] = dict(
            zip(result.windows["row"], result.windows.get("time", ()), strict=False)
        )
    return section


def _tables(result: Any) -> dict[str, pd.DataFrame]:
    found = {"Lift by tenth": result.lift.reset_index()} if _ranks(result) else {}
    if not _is_numeric(result):
        confusion = result.confusion.rename(columns="predicted {}".format)
        if result.unanswered:
            confusion["no answer"] = result.per_class.support - confusion.sum(axis="columns")
        confusion = confusion.reset_index()
        found |= {"Confusion matrix": confusion, "By class": result.per_class.reset_index()}
    return found | ({"Known drifts": result.recovery} if result.drifts else {})
