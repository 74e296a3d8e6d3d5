"""A card's answers to the settled rows of a source, from which all its evidence is worked out."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from evaluators.findings.sample import Sample
from streamrules.data.meaning import as_label, position_of
from streamrules.data.tables import frame_from
from streamrules.data.times import TimeScale
from streamrules.data.values import Label
from streamrules.errors import InputError, listing, warn
from streamrules.jit.arrays import Floats, Ints
from streamrules.logs.recipe import Recipe
from streamrules.measures import intervals
from streamrules.measures.scored import Scored
from streamrules.rules import Costs, RuleSet, Total, scoring
from streamrules.rules.card import notes
from streamrules.rules.card.scaling import positive_of
from streamrules.rules.columns import Columns
from streamrules.rules.combinations import Card
from streamrules.streams.targets import numbers_of

_DAY = 86_400


@dataclass
class Evidence:
    """`scale` is that of the rows' times, or None if their places are only their numbers."""

    card: RuleSet
    sample: Sample
    scale: TimeScale | None
    stated_positive: Label = None

    @property
    def numeric(self) -> bool:
        return isinstance(self.card.combination, Total)

    @cached_property
    def classes(self) -> tuple[Label, ...]:
        """The card's classes, and after them any others that the rows have."""
        known = self.card.classes
        labels = () if self.numeric else (y for _, y in self.sample.block.labels.first_rows())
        if new := [y for y in labels if position_of(as_label(y, known), known) is None]:
            cause = f"the card's classes are {listing(known)}, but the rows have {listing(new)}"
            if len(known) <= 2 or len(new) > len(known):
                raise InputError(f"{cause}; write the outcomes as they were when it was fitted")
            warn(f"{cause} too, which it can only get wrong")
        return (*known, *new)

    @cached_property
    def positive(self) -> int | None:
        card, stated = self.card, self.stated_positive
        if self.numeric or (len(card.classes) != 2 and stated is None):
            return None
        return positive_of(card, None if stated is None else as_label(stated, card.classes))

    @property
    def outcome(self) -> str:
        """What is predicted, in words."""
        if self.positive is None:
            return str(self.card.recipe.target or "the target")
        return notes.outcome(self.card, self.classes[self.positive])

    @cached_property
    def columns(self) -> Columns:
        return Columns(self.sample.block.columns, len(self.sample.block), self.card)

    @cached_property
    def totals(self) -> Floats | None:
        """A card's sums, as [row, score]."""
        is_card = isinstance(self.card.combination, Card)
        return scoring.totals(self.card, self.columns) if is_card else None

    @cached_property
    def answers(self) -> Floats:
        """Each row's prediction, or its probability of each of the card's own classes."""
        card = self.card
        if self.totals is None:
            return scoring.verdicts(replace(card, recipe=Recipe()), frame_from(self.sample.block))[
                1
            ]
        if isinstance(card.combination, Total):
            return card.combination.estimates(self.totals)
        return card.combination.decide(self.totals, len(card.classes))[1]  # type: ignore[attr-defined, no-any-return]

    @cached_property
    def scored(self) -> Scored:
        return self.scored_by(self.answers, self.card.classes, self.card.costs)

    @property
    def scores(self) -> Floats:
        """The number by which a reader of the card knows a row: its total, or else its chance."""
        has_one = self.totals is not None and self.totals.shape[1] == 1
        return self.totals[:, 0] if has_one else self.scored.forecasts  # type: ignore[index]

    def scored_by(self, answers: Floats, classes: tuple[Label, ...], costs: Costs | None) -> Scored:
        """Put any model's answers to these rows beside their outcomes."""
        block = self.sample.block
        rest = block.row_weights() * self.sample.stands_for, self.stretches
        if self.numeric:
            return Scored(numbers_of(block), answers, *rest)
        shares = np.zeros((len(block), len(self.classes) + 1))
        shares[:, self._positions(classes)] = answers
        shares, choices = shares[:, :-1], shares[:, :-1].argmax(axis=1)
        if costs:
            decisions = costs.decide_many(classes, answers)
            choices = np.where((own := self._meant(costs)[decisions]) >= 0, own, choices)
        truths = block.labels.mapped(self._positions(block.labels.values), -1, np.int64)
        return Scored.of_classes(truths, shares, choices, self.positive, *rest)

    @cached_property
    def units(self) -> tuple[Any, ...]:
        """Each row's day and moment, which a stretch of time should not split."""
        places = self.sample.places
        return (self.scale.seconds(places) // _DAY, places) if self.scale else (places,)

    @cached_property
    def stretches(self) -> Ints:
        return intervals.stretches_of(*self.units)

    def written(self, place: Any) -> str:
        return self.scale.written(place) if self.scale else f"row {place + 1:,}"

    def _positions(self, labels: Any) -> list[int]:
        found = (position_of(as_label(y, self.classes), self.classes) for y in labels)
        return [-1 if place is None else place for place in found]

    def _meant(self, costs: Costs) -> Ints:
        """Return the class that each decision stands for. Of two, any action is the positive."""
        if len(self.classes) != 2 or self.positive is None:
            return np.array(self._positions(costs.decisions))
        idle = np.argmin(costs.line(self.classes[1 - self.positive]))
        return np.where(np.arange(len(costs.decisions)) == idle, 1 - self.positive, self.positive)
