"""`validate`: reading the rows on which a card is measured, and those that its rival needs."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from evaluators.findings import warning_findings
from evaluators.validation.reading import EvidenceReader, rules_and_history
from evaluators.validation.result import Validation
from evaluators.validation.tables import Capacity
from streamrules import arguments
from streamrules.errors import InputError, recording, unknown
from streamrules.readers.costs import read_costs
from streamrules.readers.expected import Expected
from streamrules.readers.read import stream_of
from streamrules.rules import Costs, RuleSet
from streamrules.streams.stream import as_stream, follow_recipe, is_replayable, kept_if_small


def validate(
    card: Any,
    source: Any,
    *,
    since: Any = None,
    until: Any = None,
    segment: Iterable[Any] | None = None,
    against: Any = None,
    capacity: str | None = None,
    costs: Any = None,
    **options: Any,
) -> Validation:
    """Measure a card on the rows whose outcome is settled. It learns nothing.

    Parameters
    ----------
    card
        A `RuleSet`, a model, or the file of either.
    source
        A stream, or a file or table, which is read by the card's recipe and any further `options`
        of `read`, such as `outcomes` and `past`.
    since, until
        Use the rows that were asked from `since` on and before `until`, and whose labels were due
        by then. If the rows have no times, both are numbers of rows.
    segment
        Columns for whose values the card is measured apart. They need not be features.
    against
        Another card to compare with, or `"boosting"`, which is fitted to `past` and to the rows
        before `since`.
    capacity
        How many rows can be acted on, such as `"200/1d"`.
    costs
        `costs[truth][decision]`, or a file of them, in place of any that the card has.

    Examples
    --------
    `Validation` has one.
    """
    rules, history = rules_and_history(card)
    limit = None if capacity is None else Capacity.parse(capacity)
    segments = arguments.names("segment", segment) or []
    with recording() as warnings:
        stream = as_stream(stream_of(source, Expected.to_validate(rules), **options))
        stream, recipe, _ = follow_recipe(stream, rules.recipe, keep=segments)
        if against is not None and not is_replayable(stream):
            stream = kept_if_small(stream)
        reader = EvidenceReader(stream, recipe, not rules.classes, history, since, until)
        evidence = reader.evidence(_with_costs(rules, costs))
        for name in segments:
            if name not in evidence.sample.block.columns:
                raise unknown("segment column", name, evidence.sample.block.columns)
        rival = None if against is None else reader.rival(against, evidence)
        evidence.scored  # noqa: B018, its warnings are findings too.
    return Validation(
        evidence,
        fingerprint=rules.fingerprint,
        data=stream.file_name,
        unsettled=reader.n_unsettled,
        segment=segments,
        capacity=limit,
        other=rival,
        findings=[*reader.findings(), *warning_findings(stream, warnings)],
    )


def _with_costs(card: RuleSet, costs: Any) -> RuleSet:
    if costs is None:
        return card
    if not card.classes:
        raise InputError("costs choose among classes, but this card predicts a number")
    if isinstance(costs, str | os.PathLike):
        costs = read_costs(Path(costs), any(isinstance(label, str) for label in card.classes))
    return replace(card, costs=Costs.checked(costs, card.classes))
