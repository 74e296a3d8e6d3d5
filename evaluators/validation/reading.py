"""The passes over a source: one for the card, and perhaps others for its rival."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from evaluators.findings.checks import Checks
from evaluators.findings.order import OutcomeOrder
from evaluators.findings.sample import Sample, Sampler
from evaluators.validation import rival
from evaluators.validation.evidence import Evidence
from streamrules.base import modelfile
from streamrules.base.inspection import history_of, recipe_holder
from streamrules.data.block import Block
from streamrules.data.vocabulary import Meanings
from streamrules.errors import InputError, listing, option
from streamrules.logs.history.counting import Counting
from streamrules.logs.recipe import ROLES, TIMING, Recipe
from streamrules.logs.schedule import due_times
from streamrules.readers.read import TableStream
from streamrules.rules import RuleSet
from streamrules.rules.loading import load_rules
from streamrules.streams.settled import Moment, Settled
from streamrules.streams.stream import Stream

MOST_ROWS = 400_000
_MOST_CELLS = 16_000_000
_MOST_FOR_BOOSTING = 200_000


def opened(card: Any) -> tuple[RuleSet, Any]:
    """Return the rules, and the history that a model keeps."""
    if isinstance(card, str | os.PathLike):
        card = load_rules(card) if modelfile.is_card(Path(card)) else modelfile.load(card)
    if not isinstance(card, RuleSet) and recipe_holder(card) is None:
        raise InputError(
            f"a card or a rule learner can be validated, but not {type(card).__name__}"
        )
    rules = card if isinstance(card, RuleSet) else card.rules()
    if not rules.has_learned:
        raise InputError("there is nothing to validate: the model has learned nothing")
    return rules, history_of(card)


class Rows:
    """The settled rows of a stream, from `since` on and before `until`."""

    def __init__(
        self, stream: Stream, recipe: Recipe, numeric: bool, history: Any, *ends: Any
    ) -> None:
        self.stream, self._history, self._ends = stream, history, ends
        self._recipe, self._numeric, self._checks = recipe, numeric, Checks(recipe, numeric)
        self._order, self._classes = OutcomeOrder(), Meanings()
        self._most, self.unsettled = MOST_ROWS, 0

    def evidence(self, card: RuleSet) -> Evidence:
        settled = self._settled(self.stream, self._recipe, self._history, *self._ends)
        sampler, scale = None, None
        settled.keeps_open_end = False
        for block, places in settled.with_places():
            if sampler is None:
                self._most = min(MOST_ROWS, _MOST_CELLS // max(len(block.columns), 1))
                sampler, scale = (
                    Sampler(self._most, self._numeric),
                    block.events.scale if block.events else None,
                )
            sampler.add(block, places)
            self._observe(block)
        if not (sample := sampler and sampler.sample()):
            raise InputError("there is nothing to validate on: no row there has a settled outcome")
        if absent := [name for name in card.features() if name not in sample.block.columns]:
            raise InputError(f"the card needs the missing column {listing(absent)}")
        self.unsettled = settled.unlabelled
        return Evidence(card, sample, scale, self._recipe.positive)

    def findings(self) -> Iterator[Any]:
        yield from self._checks.traps()
        rows_late = self._recipe.wait if isinstance(self._recipe.wait, int) else 0
        yield from filter(
            None, [self._order.finding(self._classes.by_code, rows_late, learns=False)]
        )

    def rival(self, against: Any, evidence: Evidence) -> rival.Rival:
        if isinstance(against, str) and against == "boosting":
            return rival.of_boosting(self._past(evidence), evidence, self._recipe.drop)
        other, history = opened(against)
        if other.recipe.target not in (None, self._recipe.target or other.recipe.target):
            own = other.recipe.target, self._recipe.target
            raise InputError("the other card predicts {!r}, but this one {!r}".format(*own))
        ours = {name: getattr(self._recipe, name) for name in (*ROLES, "delay", "otherwise")}
        recipe, sample = replace(other.recipe, **ours), evidence.sample
        if any(
            getattr(recipe, n) != getattr(self._recipe, n) for n in ("missing", "nominal", *TIMING)
        ) or not {*other.features()} <= {*sample.block.columns}:
            stream = (
                self.stream.read_by(recipe) if isinstance(self.stream, TableStream) else self.stream
            )
            rows = self._settled(
                stream, recipe if stream is not self.stream else self._recipe, history, *self._ends
            )
            rows.keeps_open_end = False
            sample = _sampled(rows.with_places(), self._most, self._numeric) or sample
        return rival.of_card(other, sample, evidence)

    def _past(self, evidence: Evidence) -> Block:
        """Return the earlier rows whose labels were due when the evidence began."""
        start, parts = Moment(evidence.sample.places[0].item()), list[Any]()
        if self._ends[0] is not None:
            start = self._ends[0]
            parts.append(
                self._settled(self.stream, self._recipe, self._history, None, start).with_places()
            )
        if past := self.stream.earlier() if isinstance(self.stream, TableStream) else None:
            rows = self._settled(past, self._recipe, None, None, start if evidence.scale else None)
            parts.insert(0, _before(rows.with_places(), self.stream))
        sample = _sampled(
            (own for part in parts for own in part), _MOST_FOR_BOOSTING, self._numeric
        )
        if sample is None:
            raise InputError(
                f"boosting needs earlier rows; give {option('past')} or {option('since')}"
            )
        weights = sample.block.row_weights() * sample.stands_for
        return replace(sample.block, weights=weights)

    def _settled(self, stream: Stream, recipe: Recipe, history: Any, *ends: Any) -> Settled:
        blocks = stream.counted(Counting(recipe, history), None) if history else stream.blocks()
        return Settled(blocks, recipe, self._numeric, *ends)

    def _observe(self, block: Block) -> None:
        self._checks.observe(block)
        if not self._numeric and (events := block.events) and events.label_times is not None:
            codes = block.labels.mapped(
                list(map(self._classes.add, block.labels.values)), -1, np.int64
            )
            self._order.observe(codes, events, due_times(events, self._recipe.wait))


def _before(rows: Iterator[tuple[Block, Any]], stream: Stream) -> Iterator[tuple[Block, Any]]:
    """Leave out the past from when a stream begins, which would otherwise count twice."""
    events = next(stream.blocks()).events
    for block, places in rows:
        stop = (
            int(places.searchsorted(events.times[0]))
            if events and events.times is not None
            else None
        )
        yield block[:stop], places[:stop]


def _sampled(rows: Iterable[tuple[Block, Any]], most: int, numeric: bool) -> Sample | None:
    sampler = Sampler(most, numeric)
    for block, places in rows:
        sampler.add(block, places)
    return sampler.sample()
