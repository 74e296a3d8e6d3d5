"""What a service's owner must be told, in plain words.

An alert that stands has an easier limit, so that it does not come and go.
"""

import functools
import math
from collections.abc import Collection, Iterator, Mapping

from streamrules.data import times
from streamrules.data.times import TimeScale
from streamrules.data.values import FeatureName, Label
from streamrules.errors import listing
from streamrules.measures import outcomes
from streamrules.measures.findings import ALERT, Finding
from streamrules.measures.inputs import BROKEN, LIMIT_AFTER_A_LAPSE, CountedRows, InputJudge
from streamrules.measures.stability import SHIFTED, WINDOW, BinCounts
from streamrules.rules import RuleSet
from streamrules.rules.card import phrases
from streamrules.serving.watching.inputs import InputWatch
from streamrules.serving.watching.performance import Assessment

ABOUT_INPUTS = (*BROKEN, "shifted", "score")
ABOUT_OUTCOMES = ("calibration", "stale", "group", "loss")
_EASIER, _HUGE = 0.7, 3.0
Standing = Collection[tuple[str, FeatureName]]
"""The kind and the feature of each alert that stands. An alert about no feature has ""."""


def input_findings(
    inputs: InputWatch, rules: RuleSet, standing: Standing, has_lapsed: bool
) -> Iterator[Finding]:
    """Yield at most one finding for each cell of a row, however many features are made from it.

    If the outcomes show that the card `has_lapsed`, any shift of the score may be the cause.
    """
    watched, used = inputs.features, rules.features()
    references = {
        name: reference
        for name, reference in watched.references.items()
        if name in used and (inputs.was_fitted or reference.missing <= 0.5)  # Or it was a slip.
    }
    judge = InputJudge(rules, references, "when it was fitted" if inputs.was_fitted else "at first")
    recent, week = watched.recent(), inputs.week()
    findings = [*judge.broken(CountedRows(recent.by_feature, f"the last {recent.n_rows:,} rows"))]
    if week or watched.rows >= WINDOW:
        # Rows that have times may show only a part of each cycle, until there is a week of them.
        is_whole = week or rules.recipe.time is None
        limits = {
            name: 1.0 if is_whole else _HUGE if r.is_steady else math.inf
            for name, r in references.items()
        }
        limits[""] = 1.0 if is_whole else math.inf
        shifted = {name for kind, name in standing if kind in ("shifted", "score")}
        limits |= dict.fromkeys(shifted & limits.keys(), _EASIER)
        limits |= dict.fromkeys(references, LIMIT_AFTER_A_LAPSE) if has_lapsed and is_whole else {}
        counts = BinCounts.total(watched.parts).by_feature
        latest = CountedRows(counts, f"the last {watched.rows:,} rows")
        shifts = list(judge.shifted(latest, limits)) if watched.rows >= WINDOW else []
        if week:  # A shift must also show in the latest rows, or it has ended.
            lasting = judge.shifted(CountedRows(week.by_feature, "the last week or more"), limits)
            sizes = {shift.feature: shift.size for shift in shifts}
            shifts = [each for each in lasting if sizes.get(each.feature, 0) >= each.size / 3]
        findings += sorted(shifts, key=lambda shift: shift.level != ALERT)
    cells_told = set()
    for finding in findings:
        if (cell := rules.recipe.derived.get(finding.feature, finding.feature)) not in cells_told:
            cells_told.add(cell)
            yield finding._replace(feature=str(finding.feature))


def score_alerts(inputs: InputWatch) -> Iterator[Finding]:
    """Yield an alert if the answers have shifted from the first ones."""
    for figures in inputs.score.figures().values():
        if figures.psi > SHIFTED:
            text = f"the score has shifted: in the last {inputs.score.rows:,} rows {figures.change}"
            yield Finding("score", "", f"{text} at first", size=figures.psi / SHIFTED)


def outcome_alerts(
    assessment: Assessment, rules: RuleSet, scale: TimeScale, standing: Standing
) -> Iterator[Finding]:
    """Yield alerts if the chances are off, or the chief measure is worse than usual."""
    window, usual = assessment.window, assessment.usual
    if window is None or len(window.times) < outcomes.LEAST_JUDGED:
        return
    longer = assessment.longer or window
    is_part = rules.recipe.time is not None and not window.spans_week  # It may be an unusual part.
    limits = {kind: _EASIER if (kind, "") in standing else 1.0 for kind in ABOUT_OUTCOMES}
    calibration = functools.partial(
        outcomes.miscalibration,
        outcome="" if window.positive is None else phrases.outcome(rules, window.positive),
        factor=(1 + is_part) * limits["calibration"],
    )
    ranking = functools.partial(outcomes.staleness, usual=usual, factor=limits["stale"])
    for kind, check, advice in (
        ("calibration", calibration, "if that lasts, fit new points"),
        ("stale", ranking, "check the outcomes, or fit a new card"),
    ):
        if lapse := check(window):
            errors = longer.outcomes - longer.forecasts
            errors = outcomes.rank_errors(longer, usual) if kind == "stale" else errors
            lasting = outcomes.dated(longer, errors, check)
            start = longer.times[lasting.start] if lasting else window.times[0]
            since = outcomes.time_in_words(start, window.times[-1], scale)
            text = f"since {since}, {(lasting.lapse if lasting else lapse).words}; {advice}"
            yield Finding(kind, "", text, ALERT, scale.written(scale.at(start)), lapse.size)
    yield from assessment.findings


def class_alerts(came_at: Mapping[Label, int], n_labels: int) -> Iterator[Finding]:
    """Yield an alert if a class is new, given how many labels there were when each one came."""
    if new := [label for label, count in came_at.items() if n_labels - count < WINDOW]:
        text = f"The model has learned a new class: {listing(new)}. If that is a slip, restore it"
        yield Finding("class", "", f"{text} from a copy and serve it with --no-new-classes")


def room_is_full(most: int) -> Finding:
    """Say that more rows wait for their outcomes than may."""
    text = f"More than {most:,} rows have come within one delay"
    return Finding("full", "", f"{text}, so some will never be learned; raise --max-waiting")


def clock_jumped(gap: float) -> Finding:
    """Say that the machine's clock has jumped by so many seconds."""
    way = f"{times.rounded_duration(abs(gap))} {'ahead' if gap > 0 else 'back'}"
    text = f"The machine's clock has jumped {way}, and the service counts on from before that"
    return Finding("clock", "", f"{text}. Please check the clock, and if it is right, restart")


def feed_is_silent(seconds: float, n_rows: int, otherwise: Label) -> Finding:
    """Say that outcomes have stopped coming."""
    text = f"The feed of outcomes is silent: none has come for {times.rounded_duration(seconds)}"
    text += f", in which {n_rows:,} rows were asked"
    if otherwise is not None:
        text += f". Each row is assumed to be {otherwise!r} when its delay ends"
    return Finding("silent", "", f"{text}. Please check what sends them")
