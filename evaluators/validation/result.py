"""The result of validating a card."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from evaluators.validation import concerns, decisions, groups, lines, rival, summary
from evaluators.validation.evidence import Evidence
from streamrules.data.values import FeatureName
from streamrules.files import write_text
from streamrules.measures import without_nan
from streamrules.measures.findings import Finding
from streamrules.pickling import picklable

_TABLES = ("bands", "lines", "periods", "segments", "cutoffs", "comparison")
_GRAVEST_FIRST = (
    *("leak", "duplicate", "overlap", "few_rows", "no_skill", "calibration", "rival"),
    *("weak_line", "segment", "label_order", "shift", "input"),
)


@picklable
class Validation:
    """A card's measures on later rows, each an attribute, with their `intervals` and `findings`.

    docs/validation.md defines them, and the tables `bands`, `lines`, `periods`, `segments`,
    `cutoffs` and `comparison`.

    References
    ----------
    Siddiqi, "Intelligent Credit Scoring", 2017, for the tables. Kott, "The Delete-a-Group
    Jackknife", 2001, for the intervals.

    Examples
    --------
    >>> from evaluators import validate
    >>> from generators import Bookings
    >>> from streamrules import fit_card
    >>> log = Bookings(length=8000, seed=1)
    >>> result = validate(fit_card(log, until="2025-02-10"), log, since="2025-02-10")
    >>> result.intervals["auc"][0] < result.auc < result.intervals["auc"][1], result.rows
    (True, 2240)
    """

    def __init__(
        self,
        evidence: Evidence,
        *,
        fingerprint: str,
        data: str | None = None,
        unsettled: int = 0,
        segment: list[FeatureName] | None = None,
        capacity: decisions.Capacity | None = None,
        other: rival.Rival | None = None,
        findings: list[Finding] | None = None,
    ) -> None:
        self.fingerprint = fingerprint
        self.unsettled = unsettled
        self.rows = round(evidence.sample.stands_for.sum())
        self.positive = None if evidence.positive is None else evidence.classes[evidence.positive]
        estimates = evidence.measures(evidence.answers, evidence.card.classes)
        self.measures = {name: estimate.value for name, estimate in estimates.items()}
        self.intervals = {
            name: evidence.scored.interval(name, estimates[name]) for name in estimates
        }

        flagging = decisions.choose_flagging(evidence, capacity)
        self.bands = groups.bands(evidence)
        self.periods = groups.periods(evidence, flagging)
        self.cutoffs = decisions.cutoffs(evidence, flagging)
        self.lines, weak_lines = lines.compare_lines(evidence)
        self.segments, inequalities = groups.segments(evidence, segment or [], flagging)
        self.comparison = rival.comparison(other, evidence, estimates) if other else pd.DataFrame()

        checked = [
            *(findings or ()),
            *weak_lines,
            *inequalities,
            *concerns.shifts(evidence),
            concerns.overlap(evidence, data),
            concerns.lack_of_skill(evidence, estimates),
            concerns.miscalibration(evidence, self.bands),
            rival.rival_finding(other, self.comparison) if other else None,
        ]
        self.findings = tuple(
            sorted(filter(None, checked), key=lambda finding: _GRAVEST_FIRST.index(finding.kind))
        )
        rival_name = other.name if other else None
        self.summary = summary.summarise(self, evidence, data, flagging, rival_name)

    def __getattr__(self, name: str) -> float:
        try:
            return float(vars(self)["measures"][name])
        except KeyError:
            raise AttributeError(f"this validation has no {name!r}") from None

    def report(self, path: str | os.PathLike[str], title: str | None = None) -> None:
        """Write one self-contained HTML page: a summary, the card, the evidence and the signing."""
        write_text(Path(path), self.to_html(title))

    def to_html(self, title: str | None = None) -> str:
        """Return the page that `report` writes."""
        from evaluators.validation import report

        return report.render(self, title)

    def to_dict(self) -> dict[str, Any]:
        """Return what `streamrules validate --json` prints. An undefined measure is None."""
        document = {
            "fingerprint": self.fingerprint,
            "rows": self.rows,
            "unsettled": self.unsettled,
            "positive": self.positive,
            **self.measures,
            "intervals": {name: list(ends) for name, ends in self.intervals.items()},
            "findings": [finding._asdict() for finding in self.findings],
        }
        for name in _TABLES:
            table = getattr(self, name)
            table = table.reset_index() if table.index.name else table
            times = table.select_dtypes(["datetime", "datetimetz"])
            document[name] = table.astype(dict.fromkeys(times, str)).to_dict("records")
        return without_nan(document)

    def __repr__(self) -> str:
        return summary.as_text(self)
