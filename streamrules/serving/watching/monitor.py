"""Watching what is served: its rows, its answers, its outcomes and its rules."""

import logging
import re
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any

from streamrules.data.block import Block
from streamrules.data.values import Label
from streamrules.measures.findings import ALERT, NOTE, Finding
from streamrules.measures.inputs import BROKEN
from streamrules.measures.meanings import without_nan
from streamrules.measures.stability import WINDOW
from streamrules.rules import RuleSet
from streamrules.serving.answering import Answer, Answerer, AskedRow
from streamrules.serving.clock import DAY
from streamrules.serving.watching import alerts
from streamrules.serving.watching.inputs import InputWatch
from streamrules.serving.watching.performance import ASSESS_EVERY, Assessment, Forecast, Performance

log = logging.getLogger("streamrules")
_LONG_WEEKEND, _FIRST_WAIT = 4 * DAY, 30 * DAY
_LEAST_MISSED = 10
_USUAL_RATE = 0.1
_CHANGES_KEPT = 30
_WORSE = 1.3
"""An alert that has been acknowledged is one again if its size grows by this factor."""
_OF_ENGINE = ("clock", "full", "silent")


@dataclass
class Feed:
    """When rows and outcomes came, and whether the outcomes have stopped.

    Times are in seconds on the rows' own clock, but for `row_came` and `outcome_came`, which
    are on the machine's.
    """

    first_row: float | None = None
    last_row: float | None = None
    last_outcome: float | None = None
    row_came: float | None = None
    outcome_came: float | None = None
    rows: int = 0
    received: int = 0
    rows_since: int = 0  # the last outcome
    longest_gap: float = 0.0

    def see_rows(self, count: int, first: float, last: float) -> None:
        """Note rows that were asked between two times."""
        if self.first_row is None:
            self.first_row = first
        self.last_row = last
        self.rows += count
        self.rows_since += count

    def see_outcomes(self, count: int, now: float) -> None:
        """Note outcomes that have just come."""
        if self.last_outcome is not None:
            self.longest_gap = max(self.longest_gap, now - self.last_outcome)
        self.last_outcome = now
        self.received += count
        self.rows_since = 0

    def silence(self, now: float, delay: float, assumes: bool, rate: float | None) -> float | None:
        """Return for how long no outcome has come, if that is too long.

        With `assumes`, only the rarer class is reported, at about this `rate`.
        """
        if self.last_outcome is not None:
            quiet = now - self.last_outcome
            shortest = min(delay, _LONG_WEEKEND) if assumes else _LONG_WEEKEND
            patience = max(2 * self.longest_gap, shortest)
            share = self.received / max(self.rows - self.rows_since, 1)
        elif self.first_row is None:
            return None
        elif assumes:
            quiet, patience, share = now - self.first_row, delay, rate or _USUAL_RATE
        else:
            quiet, share = now - self.first_row, 1.0
            patience = delay + _LONG_WEEKEND if delay else _FIRST_WAIT
        n_missed = self.rows_since * min(share, 1)
        return quiet if quiet > patience and n_missed >= _LEAST_MISSED else None


class Monitor:
    """Keeps the figures of one version, and the alerts that follow from them."""

    def __init__(self, answers: Answerer, saved: dict[str, Any]) -> None:
        self._answers = answers
        self.scale = answers.recipe.scale
        self.inputs = InputWatch(answers, saved)
        performance = saved.get("performance", {})
        self.performance = Performance(answers.numeric, answers.recipe.positive, performance)
        # Until the engine has started and can say, its alerts stand.
        self.other_alerts: Callable[[], Iterable[Finding]] = partial(self._standing, _OF_ENGINE)
        self._n_classes = len(answers.classes)
        self._started_trained = self._n_classes > 1
        self._new_classes: dict[Label, int] = dict(saved.get("new_classes", ()))
        self._rules: RuleSet | None = None
        self._latest = saved.get("end", 0.0)  # The time of the latest row, in seconds.
        self._assessed: Assessment | None = None
        self.restore(saved)

    def restore(self, saved: dict[str, Any]) -> None:
        """Take up what `watched` returned."""
        self.inputs.restore(saved)
        self.findings = [Finding(*fields) for fields in saved.get("alerts", ())]
        self._acknowledged = {(kind, name): rest for kind, name, *rest in saved.get("noted", ())}
        self.changes: deque[list[str]] = deque(saved.get("changes", ()), _CHANGES_KEPT)
        since = saved.get("stale_from", self.performance.labels)
        self.performance.stale_from = since if self._standing(["stale"]) else None

    @property
    def alerts(self) -> list[Finding]:
        """The findings that are more than notes."""
        return [finding for finding in self.findings if finding.level == ALERT]

    def acknowledge(self, alert: Finding, who: str, note: str) -> None:
        """Make an alert a note, until it gets worse or ends."""
        self._acknowledged[alert.kind, alert.feature] = [alert.size, _gist(alert), who, note]
        self.findings = [self._as_noted(finding) for finding in self.findings]

    def acknowledgement(self, finding: Finding) -> list[str]:
        """Return who has acknowledged a finding and with what note, if anyone has."""
        return list(self._acknowledged.get((finding.kind, finding.feature), ()))[2:]

    def handed_over(self) -> dict[str, Any]:
        """Return what another version's monitor must know: the rows are the same for both."""
        findings = [list(each) for each in self.findings if each.kind not in alerts.ABOUT_OUTCOMES]
        return {"alerts": findings, "noted": self.watched()["noted"]}

    def watched(self) -> dict[str, Any]:
        """Return the part of its state that a model's lessons would not bring back."""
        return self.inputs.to_saved() | {
            "alerts": list(map(list, self.findings)),
            "noted": [[*key, *rest] for key, rest in self._acknowledged.items()],
            "changes": list(self.changes),
            "stale_from": self.performance.stale_from,
        }

    def to_saved(self) -> dict[str, Any]:
        """Return all its state, which the constructor takes up."""
        return self.watched() | {
            "performance": self.performance.to_saved(),
            "new_classes": list(self._new_classes.items()),
        }

    def see(
        self, rows: list[AskedRow], answers: list[Answer], block: Block | None, reviews: bool = True
    ) -> None:
        """Take in answered rows, which may have been gathered into a block."""
        seconds = self.scale.seconds
        self._latest = seconds(rows[-1].time)
        if self._answers.numeric:
            scores = [answer["prediction"] for answer in answers]
        else:
            first_class = next(iter(self._answers.classes), None)
            scores = [answer["probabilities"].get(first_class) for answer in answers]
        has_changed = block is not None
        if block is not None:
            self.inputs.see_many(block.columns, scores, seconds(rows[0].time), self._latest)
        else:
            for row, score in zip(rows, scores, strict=True):
                has_changed |= self.inputs.see_one(row.x, score, seconds(row.time))
        if has_changed and reviews:
            self.review()

    def see_outcome(
        self, forecast: Forecast | None, label: Label, key: str | None, time: Any, is_replay: bool
    ) -> None:
        """Score a label that the model has just learned, and note it if it is a new class."""
        self.performance.add(forecast, label, key, time)
        if self.performance.labels % ASSESS_EVERY == 0 and not is_replay:
            self.review(self.performance.assess())
        self._assessed = None
        if (n_classes := len(self._answers.classes)) > self._n_classes:
            self._n_classes = n_classes
            # A model that starts empty must meet its classes first.
            if n_classes > 2 and (self._started_trained or self.performance.labels > WINDOW):
                self._new_classes[label] = self.performance.labels

    def correct(self, key: str, label: Label) -> None:
        """Change the outcome of a row that has been scored."""
        self.performance.correct(key, label)
        self._assessed = None

    def see_rules(self, rules: RuleSet) -> None:
        """Note the main changes since the rules were last seen."""
        if self._rules is not None:
            time = datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC")
            changes = rules.changes_since(self._rules).head(_CHANGES_KEPT // 3)
            noted = [(change, rule) for _, change, rule in list(self.changes)[-len(changes) :]]
            pairs = zip(changes["change"], changes["rule"], strict=True)
            self.changes.extend([time, *pair] for pair in pairs if pair not in noted)
        self._rules = rules

    def assessment(self) -> Assessment:
        """Assess the model on the labels that it has learned."""
        self._assessed = self._assessed or self.performance.assess()
        return self._assessed

    def stability(self) -> dict[str, dict[str, float | None]]:
        """Return the numbers of each feature's `Figures`, and the score's, as JSON."""
        by_feature = self.inputs.features.figures() | self.inputs.score.figures()
        document = {str(name): figures._asdict() for name, figures in by_feature.items()}
        for numbers in document.values():
            del numbers["change"]
        return without_nan(document)

    def review(self, assessment: Assessment | None = None) -> None:
        """Bring the alerts up to date, and log those that have come or gone.

        Those about outcomes stay as they are without an assessment, or while the feed is silent.
        """
        before = {(each.kind, each.feature): each for each in self.findings}
        raised = {key for key, each in before.items() if each.level == ALERT}
        standing, others = raised | self._acknowledged.keys(), list(self.other_alerts())
        rules = self._rules or self._answers.rules()
        lapses = self._standing(alerts.ABOUT_OUTCOMES)
        if assessment and assessment.window and all(alert.kind != "silent" for alert in others):
            lapses = list(alerts.outcome_alerts(assessment, rules, self.scale, standing))
        has_lapsed = any(lapse.kind in ("calibration", "stale") for lapse in lapses)
        current = list(alerts.input_findings(self.inputs, rules, standing, has_lapsed))
        # The first rows are no reference for a card that knows its own, nor for a moving score.
        if self._answers.learner is None and not self.inputs.was_fitted:
            current += alerts.score_alerts(self.inputs)
        new_classes = alerts.class_alerts(self._new_classes, self.performance.labels)
        current += [*lapses, *new_classes, *others]

        now, self.findings = self.scale.written(self.scale.at(self._latest)), []
        for finding in current:
            earlier = before.get((finding.kind, finding.feature))
            since = finding.since or (earlier and earlier.since) or now
            self.findings.append(self._as_noted(finding._replace(since=since)))
        texts = {(each.kind, each.feature): each.text for each in self.alerts}
        lasting = {(each.kind, each.feature) for each in self.findings} - texts.keys()
        self._acknowledged = {key: how for key, how in self._acknowledged.items() if key in lasting}
        for key in texts.keys() - raised:
            log.warning("alert: %s", _printable(texts[key]))
        for kind, feature in raised - texts.keys():
            log.info("this alert has ended: %s", _printable(f"{kind} {feature}".strip()))
        stale_from = self.performance.stale_from or self.performance.labels
        self.performance.stale_from = stale_from if self._standing(["stale"]) else None

    def _as_noted(self, finding: Finding) -> Finding:
        size, gist, *_ = self._acknowledged.get((finding.kind, finding.feature), [0, None])
        is_known = gist == _gist(finding) and finding.size <= _WORSE * size
        return finding._replace(level=NOTE) if is_known else finding

    def _standing(self, kinds: Sequence[str]) -> list[Finding]:
        return [finding for finding in self.findings if finding.kind in kinds]


def _printable(text: str) -> str:
    """Escape a text for the log. A feature's name comes from a caller, and may break the line."""
    return text if text.isprintable() else repr(text)


def _gist(finding: Finding) -> str:
    """Return how an input is broken, without the figures. Another break is a new alert."""
    return re.sub(r"[-\d.,]", "", finding.text) if finding.kind in BROKEN else ""
