"""`validate`: reading the rows on which a card is measured, and those that its rival needs."""

import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from evaluators.findings import Checks, OutcomeOrder, warning_findings
from evaluators.validation.evidence import Evidence, Rival, boosting_rival, card_rival
from evaluators.validation.holdout import with_holdout
from evaluators.validation.result import Validation
from streamrules import arguments
from streamrules.base import modelfile
from streamrules.base.inspection import history_of, recipe_holder
from streamrules.data.block import Block
from streamrules.data.values import FeatureName
from streamrules.data.vocabulary import Meanings
from streamrules.errors import InputError, listing, option, recording, unknown
from streamrules.fitting import counted_blocks
from streamrules.logs.counting import Counting
from streamrules.logs.history.needs import Needs
from streamrules.logs.history.state import History
from streamrules.logs.recipe import NO_RECIPE, ROLES, TIMING, Recipe, with_options
from streamrules.logs.timing import Times
from streamrules.measures.findings import Finding
from streamrules.readers.costs import read_costs
from streamrules.readers.read import TableStream, stream_of
from streamrules.readers.settling import Expected
from streamrules.rules import RuleSet
from streamrules.rules.design import Capacity
from streamrules.rules.loading import load_rules
from streamrules.streams.sampling import Sample, Sampler
from streamrules.streams.settled import Moment, Settled
from streamrules.streams.stream import (
    Stream,
    as_stream,
    blocks_of,
    follow_recipe,
    is_replayable,
    kept_if_small,
)

MOST_ROWS = 400_000
_MOST_CELLS = 16_000_000
_MOST_FOR_BOOSTING = 200_000
_PlacedBlocks = Iterator[tuple[Block, Times]]
"""Blocks, each with its rows' times, or else their numbers."""


def rules_and_history(card: Any) -> tuple[RuleSet, History | None]:
    """Return the rules of a card, a model or the file of either, and a model's history."""
    if isinstance(card, str | os.PathLike):
        card = load_rules(card) if modelfile.is_card(Path(card)) else modelfile.load(card)
    if not isinstance(card, RuleSet) and recipe_holder(card) is None:
        kind = type(card).__name__
        raise InputError(f"a card or a rule learner can be validated, but not {kind}")
    rules = card if isinstance(card, RuleSet) else card.rules()
    if not rules.has_learned:
        raise InputError("there is nothing to validate: the model has learned nothing")
    return rules, history_of(card)


@dataclass
class EvidenceReader:
    """Samples a stream's settled rows from `since` on and before `until`, and checks them."""

    stream: Stream
    recipe: Recipe
    numeric: bool
    history: History | None
    since: object
    until: object
    segments: list[FeatureName]
    needs_of: Callable[[RuleSet], Needs]

    def __post_init__(self) -> None:
        self._sampler = Sampler(MOST_ROWS, self.numeric, _MOST_CELLS)
        self._checks = Checks(self.recipe, self.numeric)
        self._order = OutcomeOrder(self.recipe.timing, learns=False)
        self._classes = Meanings()

    def evidence(self, card: RuleSet) -> Evidence:
        """Read the stream, and return the card with the rows on which it is to be measured."""
        counting = self.counting(self.recipe, self.history, self.needs_of(card))
        settled = self._measured_rows(self.stream, counting)
        for block, places in settled.with_places():
            self._sampler.add(block, places)
            self._checks.observe(block)
            if not self.numeric:
                classes = list(map(self._classes.add, block.labels.values))
                self._order.observe(block.labels.mapped(classes, -1, np.int64), block.stamps)
        counting.check()
        if not (sample := self._sampler.sample()):
            raise InputError("there is nothing to validate on: no row there has a settled outcome")
        if absent := [name for name in card.features() if name not in sample.block.columns]:
            raise InputError(f"the card needs the missing column {listing(absent)}")
        if absent := [name for name in self.segments if name not in sample.block.columns]:
            raise unknown("segment column", absent[0], sample.block.columns)
        sample = settled.closed(sample)
        self.n_unsettled, self._open_after = settled.unlabelled, settled.open_after
        return Evidence(card, sample, settled.scale, self.recipe.positive)

    def findings(self) -> Iterator[Finding]:
        """Yield what is misleading about the rows that were read."""
        yield from self._checks.traps()
        if self._open_after is None and (finding := self._order.finding(self._classes.by_code)):
            yield finding

    def rival(self, against: object, evidence: Evidence) -> Rival:
        """Return the answers of another card, or of boosting, to the rows of the evidence."""
        if isinstance(against, str) and against == "boosting":
            return boosting_rival(self._earlier_rows(evidence), evidence, self.recipe.drop)
        other, history = rules_and_history(against)
        target, other_target = self.recipe.target, other.recipe.target
        if other_target not in (None, target or other_target):
            raise InputError(f"the other card predicts {other_target!r}, but this one {target!r}")
        sample = self.sample_for(other, history, evidence.sample)
        return card_rival(other, sample, evidence)

    def sample_for(self, other: RuleSet, history: History | None, sample: Sample) -> Sample:
        """Return the rows of a sample as another card needs them, which may take a second pass."""
        recipe = self._recipe_for(other)
        is_read_alike = all(
            getattr(recipe, name) == getattr(self.recipe, name)
            for name in ("missing", "nominal", *TIMING)
        )
        if is_read_alike and sample.block.columns.keys() >= set(other.features()):
            return sample
        rows = self._measured_rows(*self.as_needed_by(other, history))
        again = self._sample(rows.with_places(), self._sampler.most_rows)
        if again and rows.scale:
            return again.up_to(sample.places[-1], rows.scale)
        return again or sample

    def as_needed_by(self, other: RuleSet, history: History | None) -> tuple[Stream, Counting]:
        """Return the stream as another card needs it read, and what counts that card's history."""
        stream, recipe = self.stream, self.recipe
        if isinstance(stream, TableStream):  # None of the options that it was given apply.
            recipe, as_text = self._recipe_for(other), stream.expected.text_labels
            expected = Expected(
                text_labels=as_text,
                task=stream.known_task,
                recipe=recipe,
                features=other.features(),
            )
            stream = TableStream(stream.source, replace(stream.given, recipe=NO_RECIPE), expected)
        return stream, self.counting(recipe, history, self.needs_of(other))

    def _recipe_for(self, other: RuleSet) -> Recipe:
        shared = {name: getattr(self.recipe, name) for name in (*ROLES, "delay", "otherwise")}
        return with_options(other.recipe, **shared)

    def _earlier_rows(self, evidence: Evidence) -> Block:
        """Return the rows whose labels were due when the evidence began: `past`, then the rest."""
        start = Moment(evidence.sample.places[0].item()) if self.since is None else self.since
        parts = []
        if isinstance(self.stream, TableStream) and (past := self.stream.past_stream()):
            until = start if evidence.scale else None
            rows = Settled(blocks_of(past), self.recipe, self.numeric, until=until)
            parts.append(_before_start(rows.with_places(), self.stream))
        if self.since is not None:
            blocks = counted_blocks(self.stream, self.counting(self.recipe, self.history))
            parts.append(Settled(blocks, self.recipe, self.numeric, until=start).with_places())
        sample = self._sample(itertools.chain(*parts), _MOST_FOR_BOOSTING)
        if sample is None:
            advice = f"give {option('past')} or {option('since')}"
            raise InputError(f"boosting needs earlier rows; {advice}")
        return replace(sample.block, weights=sample.block.row_weights() * sample.stands_for)

    def _measured_rows(self, stream: Stream, counting: Counting) -> Settled:
        blocks = counted_blocks(stream, counting)
        return Settled(blocks, counting.recipe, self.numeric, self.since, self.until)

    def _sample(self, rows: _PlacedBlocks, most_rows: int) -> Sample | None:
        sampler = Sampler(most_rows, self.numeric)
        for block, places in rows:
            sampler.add(block, places)
        return sampler.sample()

    def counting(
        self, recipe: Recipe, history: History | None, needs: Needs | None = None
    ) -> Counting:
        """Prepare a pass, whose history goes on from a model's if there is one."""
        dropped = tuple(name for name in recipe.drop if name not in self.segments)
        return Counting(replace(recipe, drop=dropped), history, needs)


def _before_start(past: _PlacedBlocks, stream: Stream) -> _PlacedBlocks:
    """Leave out the past from when a stream begins, which would otherwise count twice."""
    stamps = next(blocks_of(stream)).stamps
    start = None if stamps is None or stamps.times is None else stamps.times[0]
    for block, places in past:
        stop = None if start is None else int(places.searchsorted(start))
        yield block[:stop], places[:stop]


def validate(
    card: Any,
    source: Any,
    *,
    since: Any = None,
    until: Any = None,
    holdout: float = 0,
    segment: Iterable[FeatureName] | None = None,
    against: Any = None,
    capacity: str | None = None,
    costs: Any = None,
    short_history: bool = False,
    new_classes: bool = False,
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
    holdout
        Use only this share of the last rows, as `fit_card` keeps them back.
    segment
        Columns for whose values the card is measured apart. They need not be features.
    against
        Another card to compare with, or `"boosting"`, which is fitted to `past` and to the rows
        before `since`.
    capacity
        How many rows can be acted on, such as `"200/1d"`.
    costs
        `costs[truth][decision]`, or a file of them, in place of any that the card has.
    short_history, new_classes
        Allow clearly less history than the card was fitted with, or a class in it that it lacks.

    Examples
    --------
    `Validation` has one.
    """
    rules, history = rules_and_history(card)
    limit = None if capacity is None else Capacity.parse(capacity)
    segments = arguments.names("segment", segment) or []
    needs_of = functools.partial(Needs.of, short_history=short_history, new_classes=new_classes)
    with recording() as warnings:
        expected = Expected.to_validate(rules, needs_of(rules))
        stream = as_stream(stream_of(source, expected, **options))
        stream, recipe, _ = follow_recipe(
            stream, rules.recipe, keep=segments, features=rules.features()
        )
        if (holdout or against is not None) and not is_replayable(stream):
            stream = kept_if_small(stream)
        if holdout:
            stream, since = with_holdout(stream, holdout, since)
        reader = EvidenceReader(
            stream, recipe, not rules.classes, history, since, until, segments, needs_of
        )
        evidence = reader.evidence(with_costs(rules, costs))
        rival = None if against is None else reader.rival(against, evidence)
        evidence.scored  # noqa: B018, its warnings are findings too.
    return Validation(
        evidence,
        # Costs that decide are among the rules that are signed.
        fingerprint=(rules if rules.cutoffs else evidence.card).fingerprint,
        data=stream.file_name,
        unsettled=reader.n_unsettled,
        segment=segments,
        capacity=limit,
        other=rival,
        findings=[*reader.findings(), *warning_findings(stream, warnings)],
    )


def with_costs(card: RuleSet, costs: object) -> RuleSet:
    """Give a card any costs that are given, as a table or as a file."""
    if isinstance(costs, str | os.PathLike):
        costs = read_costs(Path(costs), any(isinstance(label, str) for label in card.classes))
    return card if costs is None else card.with_costs(costs)
