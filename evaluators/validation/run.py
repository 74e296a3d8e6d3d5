"""`validate`: checking its arguments, and opening its source."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from evaluators.findings.checks import of_warnings, said_of
from evaluators.validation.decisions import Capacity
from evaluators.validation.reading import Rows, opened
from evaluators.validation.result import Validation
from streamrules import arguments
from streamrules.data import tables
from streamrules.errors import InputError, listing, recording, unknown
from streamrules.readers.expected import Expected
from streamrules.readers.options import ReadOptions
from streamrules.readers.read import TableStream
from streamrules.readers.sources import as_source
from streamrules.rules import Costs, RuleSet, Total
from streamrules.streams.stream import (
    Held,
    Stream,
    blocks_of,
    is_endless,
    is_replayable,
    kept_if_small,
)
from streamrules.streams.targets import REGRESSION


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
    rules, history = opened(card)
    fingerprint, limit = rules.fingerprint, None if capacity is None else Capacity.of(capacity)
    columns = arguments.names("segment", segment) or []
    with recording() as said:
        stream = _stream(source, rules, options)
        recipe = rules.recipe.overridden(stream.recipe)
        stream = stream.keeping(columns) if isinstance(stream, TableStream) else stream
        rows = Rows(stream, recipe, not rules.classes, history, since, until)
        if against is not None and not is_replayable(stream):
            rows.stream = kept_if_small(stream)
        evidence = rows.evidence(_with_costs(rules, costs))
        for name in (name for name in columns if name not in evidence.sample.block.columns):
            raise unknown("segment column", name, evidence.sample.block.columns)
        other = None if against is None else rows.rival(against, evidence)
        evidence.scored  # noqa: B018, its warnings are findings too.
    found = [*rows.findings(), *of_warnings({**said_of(stream), **said})]
    about: Any = {"data": stream.file_name, "unsettled": rows.unsettled, "fingerprint": fingerprint}
    return Validation(
        evidence, segment=columns, capacity=limit, other=other, findings=found, **about
    )


def _with_costs(card: RuleSet, costs: Any) -> RuleSet:
    if costs is None:
        return card
    if not card.classes:
        raise InputError("costs choose among classes, but this card predicts a number")
    if isinstance(costs, str | os.PathLike):
        from streamrules.readers.costs import read_costs

        costs = read_costs(Path(costs), any(isinstance(y, str) for y in card.classes), None)
    return replace(card, costs=Costs.checked(costs, card.classes))


def _stream(source: Any, card: RuleSet, options: Mapping[str, Any]) -> Stream:
    if isinstance(source, str | os.PathLike) or tables.is_table(source):
        source = TableStream(as_source(source), ReadOptions(**options), expected_by(card))
    elif options:
        raise InputError(f"this source is read already, so give {listing(options)} to `read`")
    elif is_endless(source):
        raise InputError(f"{source} never ends; take some of its rows first")
    elif not isinstance(source, Stream):
        return Held(blocks_of(source))
    return source.following(card.recipe) if card.recipe else source  # type: ignore[no-any-return]


def expected_by(card: RuleSet) -> Expected:
    numeric = isinstance(card.combination, Total)
    as_text = any(isinstance(label, str) for label in card.classes)
    return Expected.by_rules(card)._replace(
        text_labels=as_text, task=REGRESSION if numeric else None
    )
