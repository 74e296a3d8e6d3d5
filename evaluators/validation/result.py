"""The result of validating a card."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from evaluators.findings import Finding
from evaluators.validation import concerns, decisions, groups, lines, rival, summary
from evaluators.validation.evidence import Evidence
from streamrules.files import write_text
from streamrules.measures import without_nan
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
        segment: list[Any] | None = None,
        capacity: decisions.Capacity | None = None,
        other: rival.Rival | None = None,
        findings: list[Finding] | None = None,
    ) -> None:
        card, scored = evidence.card, evidence.scored
        self.fingerprint, self.unsettled = fingerprint, unsettled
        self.rows = round(evidence.sample.stands_for.sum())
        self.positive = None if evidence.positive is None else evidence.classes[evidence.positive]
        measures = scored.measures()
        if card.costs:
            measures |= decisions.money(evidence, evidence.answers, card.classes, card.costs)
        self.measures = {name: own.value for name, own in measures.items()}
        self.intervals = {name: scored.interval(name, own) for name, own in measures.items()}
        policy = decisions.policy(evidence, capacity)
        self.bands, self.periods = groups.bands(evidence), groups.periods(evidence, policy)
        self.cutoffs = decisions.cutoffs(evidence, capacity, policy)
        self.lines, weak = lines.compared(evidence)
        self.segments, unequal = groups.segments(evidence, segment or [], policy)
        self.comparison = rival.comparison(other, evidence, measures) if other else pd.DataFrame()
        found = [*(findings or ()), *weak, *unequal, *concerns.of_overlap(evidence, data)]
        found += [*concerns.of_skill(evidence, measures), *concerns.of_shifts(evidence)]
        found += concerns.of_calibration(evidence, self.bands)
        found += rival.concerns(other, self.comparison) if other else ()
        self.findings = tuple(sorted(found, key=lambda own: _GRAVEST_FIRST.index(own.kind)))
        self.summary = summary.of(self, evidence, data, policy, capacity, other and other.name)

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
        found: dict[str, Any] = {"fingerprint": self.fingerprint, "rows": self.rows}
        found |= {"unsettled": self.unsettled, "positive": self.positive, **self.measures}
        found["intervals"] = {name: list(own) for name, own in self.intervals.items()}
        found["findings"] = [own._asdict() for own in self.findings]
        for name in _TABLES:
            table = getattr(self, name)
            table = table.reset_index() if table.index.name else table
            times = table.select_dtypes(["datetime", "datetimetz"])
            found[name] = table.astype(dict.fromkeys(times, str)).to_dict("records")
        return without_nan(found)  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return summary.as_text(self)
