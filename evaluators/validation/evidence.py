"""A card's answers to the settled rows of a source, and those of a rival to the same rows."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from streamrules.data.block import Block, Column, Estimates
from streamrules.data.meaning import as_label, position_of, same_value
from streamrules.data.tables import frame_from
from streamrules.data.times import TimeScale
from streamrules.data.values import FeatureName, Label
from streamrules.errors import InputError, listing, warn
from streamrules.jit.arrays import Floats, Ints
from streamrules.logs.schedule import Batch
from streamrules.logs.slips import DAY
from streamrules.logs.timing import Times
from streamrules.measures import groups
from streamrules.measures.choices import costs_by_row
from streamrules.measures.outcomes import Window, time_in_words
from streamrules.measures.scored import Estimate, Scored, stretches_of
from streamrules.rules import RuleSet, Total, decisions
from streamrules.rules.card import phrases
from streamrules.rules.card.layout import positive_of
from streamrules.rules.combinations import PointsCombination
from streamrules.rules.scoring import Columns, verdicts
from streamrules.streams.sampling import Sample
from streamrules.streams.targets import numbers_of


@dataclass
class Evidence:
    """A card, and a sample of the rows that it is judged on.

    `scale` is that of the rows' times, or None if their places are only their numbers.
    """

    card: RuleSet
    sample: Sample
    scale: TimeScale | None
    stated_positive: Label = None

    @property
    def numeric(self) -> bool:
        """Whether the card predicts a number."""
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
        """The place among the classes of the one that is ranked against the rest, if any."""
        card, stated = self.card, self.stated_positive
        if self.numeric or (len(card.classes) != 2 and stated is None):
            return None
        return positive_of(card, None if stated is None else as_label(stated, card.classes))

    @property
    def outcome(self) -> str:
        """What is predicted, in words."""
        if self.positive is None:
            return str(self.card.recipe.target or "the target")
        return phrases.outcome(self.card, self.classes[self.positive])

    @cached_property
    def columns(self) -> Columns:
        """The rows, ready for the card to score."""
        return Columns(self.sample.block.columns, len(self.sample.block), self.card)

    @cached_property
    def totals(self) -> Floats | None:
        """A card's sums of points, as [row, score]. Rules that are no card have none."""
        return self.columns.totals() if self.card.score_names else None

    @cached_property
    def answers(self) -> Floats:
        """Each row's prediction, or its probability of each of the card's own classes."""
        card, combination = self.card, self.card.combination
        if isinstance(combination, PointsCombination) and self.totals is not None:
            if isinstance(combination, Total):
                return combination.estimates(self.totals)
            return combination.decide(self.totals, len(card.classes))[1]
        frame = frame_from(self.sample.block).reindex(columns=card.features())
        return verdicts(card.without_recipe(), frame)[1]

    @cached_property
    def scored(self) -> Scored:
        """The card's forecasts beside the outcomes."""
        return self._scored(self.answers, self.card.classes)

    @cached_property
    def typical(self) -> Ints:
        """Some of the rows, in order, whose classes and weights are as in the source."""
        weights = self.scored.weights
        draws = np.random.default_rng(0).random(len(weights))
        rows = np.flatnonzero(draws * np.quantile(weights, 0.999) <= weights)
        return rows[:: len(rows) // groups.MOST_ROWS + 1]

    @cached_property
    def window(self) -> Window:
        """The `typical` rows, as a service's checks take them. Without times, rows are counted."""
        places, scored = self.sample.places[self.typical], self.scored[self.typical]
        times: Any = self.scale.seconds(places) if self.scale else places
        label = None if self.positive is None else self.classes[self.positive]
        return Window(times.astype(float), scored.outcomes, scored.forecasts, self.numeric, label)

    @cached_property
    def typical_columns(self) -> Mapping[FeatureName, Column]:
        """The columns of the `typical` rows."""
        return self.sample.block[self.typical].columns

    @cached_property
    def typical_cells(self) -> Columns:
        """The `typical` rows, ready to be tested by the card's rules."""
        return Columns(self.typical_columns, len(self.typical), self.card)

    def since(self, start: int) -> str:
        """Word from when on something holds, given its first row in the `window`."""
        times = self.window.times
        return f"since {time_in_words(times[start], times[-1], self.scale)}"

    @property
    def scores(self) -> Floats:
        """The number by which a reader of the card knows a row: its total, or else its chance."""
        if self.totals is not None and self.totals.shape[1] == 1:
            return self.totals[:, 0]
        return self.scored.forecasts

    @cached_property
    def units(self) -> tuple[Times, ...]:
        """Each row's day and moment, which a stretch of time should not split."""
        places = self.sample.places
        if self.scale is None:
            return (places,)
        return self.scale.seconds(places) // DAY, places  # type: ignore[return-value]

    def choices(self, answers: Floats, classes: tuple[Label, ...]) -> Ints:
        """Return the class that a model's answers decide on, by the card's design or costs."""
        likeliest: Ints = self._probabilities(answers, classes).argmax(axis=1)
        if not (self.card.costs or self.card.blueprint.decision_names):
            return likeliest
        meant = self._classes_meant()[self.decided(answers, classes)]
        return np.where(meant >= 0, meant, likeliest)

    def decided(self, answers: Floats, classes: tuple[Label, ...]) -> Ints:
        """Return each row's place in `answers_of` the card, by any model's answers.

        A design's cut-offs are on the card's own scale, so a rival gives each decision to as many
        rows, by its own ranking.
        """
        card = self.card
        if card.costs and not card.blueprint.decision_names:
            return len(card.classes) + card.costs.decide_many(classes, answers)
        likeliest, covered = self.answers.argmax(axis=1), self.columns.covered
        places = decisions.decided(card, likeliest, self.answers, self.totals, covered)
        if answers is self.answers:
            return places
        ours = self.answers[:, self.positive].argsort(kind="stable")
        theirs = self._probabilities(answers, classes)[:, self.positive].argsort(kind="stable")
        return places[ours[theirs.argsort()]]

    def measures(self, answers: Floats, classes: tuple[Label, ...]) -> dict[str, Estimate]:
        """Measure any model's answers to these rows, under any costs of the card."""
        scored = self._scored(answers, classes)
        if self.numeric:
            return scored.error_measures()
        choices = self.choices(answers, classes)
        probabilities = self._probabilities(answers, classes)
        measures = scored.class_measures(self._truths, choices, probabilities, self.positive)
        if self.card.costs:
            decided, weights = self.decided(answers, classes), scored.weights
            paid, fixed = costs_by_row(self.card, self.classes, self._truths, decided, weights)
            measures["cost"] = scored.mean(paid * weights.sum())
            measures["fixed_cost"] = scored.mean(fixed * weights.sum())
        return measures

    @cached_property
    def _truths(self) -> Ints:
        labels = self.sample.block.labels
        return labels.mapped(self._positions(labels.values), -1, np.int64)

    def _scored(self, answers: Floats, classes: tuple[Label, ...]) -> Scored:
        block = self.sample.block
        if self.numeric:
            outcomes, forecasts = numbers_of(block), answers
        else:
            asked = self.choices(answers, classes) if self.positive is None else self.positive
            outcomes = (self._truths == asked).astype(float)
            forecasts = self._probabilities(answers, classes)[np.arange(len(block)), asked]
        weights = block.row_weights() * self.sample.stands_for
        return Scored(outcomes, forecasts, weights, stretches_of(*self.units))

    def _probabilities(self, answers: Floats, classes: tuple[Label, ...]) -> Floats:
        """Lay out a model's probabilities by these rows' classes, and drop those of any others."""
        probabilities = np.zeros((len(answers), len(self.classes) + 1))
        probabilities[:, self._positions(classes)] = answers
        return probabilities[:, :-1]

    def _positions(self, labels: Iterable[Label]) -> list[int]:
        places = (position_of(as_label(y, self.classes), self.classes) for y in labels)
        return [-1 if place is None else place for place in places]

    def _classes_meant(self) -> Ints:
        """Return the class that each answer stands for. Of two, any action is the positive."""
        card, names = self.card, decisions.answers_of(self.card)
        if len(self.classes) != 2 or self.positive is None:
            return np.array(self._positions(names))
        idle, other = self.classes[1 - self.positive], 1 - self.positive
        if card.cutoffs:
            is_against = self.positive == positive_of(card, None)
            idle = card.blueprint.decisions[-1 if is_against else 0].name
        elif card.costs:
            idle = card.costs.decisions[np.argmin(card.costs.line(idle))]
        return np.array([other if same_value(name, idle) else self.positive for name in names])


class Rival(NamedTuple):
    """Another model's answers to the rows of the evidence."""

    name: str
    answers: Floats
    classes: tuple[Label, ...]


def card_rival(other: RuleSet, sample: Sample, evidence: Evidence) -> Rival:
    """Score another card. `sample` has the rows of the evidence, read as that card needs them."""
    for_other = Evidence(other, sample, evidence.scale)
    if for_other.numeric != evidence.numeric:
        raise InputError("one of the two cards predicts a number, and the other a class")
    if absent := [name for name in other.features() if name not in sample.block.columns]:
        raise InputError(f"the other card needs {listing(absent)}, which these rows lack")
    classes = for_other.classes[: len(other.classes)]  # Asking for them checks the labels.
    return Rival(f"the card {other.fingerprint}", for_other.answers, classes)


def boosting_rival(past: Block, evidence: Evidence, left_out: Container[FeatureName]) -> Rival:
    """Fit boosting to earlier rows, and ask it about those of the evidence."""
    from streamrules.wrappers.boosting import Boosting, BoostingRegressor

    def usable(block: Block) -> Block:
        kept = {name: column for name, column in block.columns.items() if name not in left_out}
        return Block(kept, block.labels, block.weights)

    kind = BoostingRegressor if evidence.numeric else Boosting
    model = kind(warmup=len(past), history=len(past))
    model.run_batch(Batch.to_learn(usable(past)))
    answers = model.run_batch(Batch.to_predict(usable(evidence.sample.block)))
    if isinstance(answers, Estimates):
        return Rival("boosting", answers.values, ())
    return Rival("boosting", answers.probabilities, answers.classes)
