"""What `Scorecard` and `ScorecardRegressor` share, which is all but their link."""

import copy
import functools
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from streamrules import arguments
from streamrules.base import alarms, encoding
from streamrules.base.blockwise import split_targets
from streamrules.base.learner import KernelLearner
from streamrules.data.block import Block
from streamrules.data.values import FeatureName, Row
from streamrules.data.vocabulary import Overflow
from streamrules.errors import listing, warn
from streamrules.jit.arrays import Doubles
from streamrules.learners.page.constants import MOST_ROWS, ScoreScale
from streamrules.learners.page.rows import held_sample
from streamrules.learners.scorecard import arrays, freezing, kernels, maintenance, pinning, sample
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard.arrays import CardArrays, CardState, EncodedRows
from streamrules.learners.scorecard.describing import CardText, population_in
from streamrules.learners.scorecard.schema import CardSchema
from streamrules.logs.schedule import Batch
from streamrules.ordinal import ordering
from streamrules.rules import Population, RuleSet
from streamrules.rules.card.lines import Item

MOST_RULES = 1_000
MOST_CONDITIONS = 16
_IN_RUNS = (
    "the labels come in long runs of one class, as if they were sorted, so the model's answers "
    "lean on the latest run; learn the rows in order of time or shuffled, or `freeze` it, which "
    "weighs the whole past"
)


def _speeds_for(link: int) -> tuple[c.Speed, ...]:
    """Return the filters' speeds, slowest first. With ordered classes they trust every label."""
    if link == c.ORDINAL:
        return tuple(speed._replace(most_noise=0.0) for speed in c.SPEEDS)
    return c.NUMBER_SPEEDS if link == c.IDENTITY else c.SPEEDS


class CardLearner(KernelLearner[CardState]):
    """A learner whose state is a card. A subclass's constructor ends with `_set_up`."""

    _kernels = kernels.KERNELS
    _schema_type = CardSchema
    _schema: CardSchema
    _sizing_arguments = "max_rules, max_conditions and steady"
    _saved_attributes: ClassVar[tuple[str, ...]] = ("_directions", "_text")

    def _set_up(
        self,
        link: int,
        max_rules: int,
        max_conditions: int,
        monotonic_cst: ordering.Directions | None,
        steady: bool,
        horizon: int | None,
        pinned: object,
    ) -> None:
        self.monotonic_cst = (
            None if monotonic_cst is None else ordering.checked_directions(monotonic_cst)
        )
        self._directions = self.monotonic_cst or 0
        self.max_rules = arguments.whole("max_rules", max_rules, 1, MOST_RULES)
        self.max_conditions = arguments.whole("max_conditions", max_conditions, 1, MOST_CONDITIONS)
        self.steady = arguments.flag("steady", steady)
        self.horizon = arguments.optional_whole("horizon", horizon)
        self.pinned = pinning.checked(pinned, self.max_rules, self.max_conditions)
        if isinstance(self._directions, dict):
            for rule in self.pinned or ():
                pinning.sign_of(rule, self._directions)
        self._schema.overflow = Overflow()
        self._schema.keeps_order = monotonic_cst is not None
        speeds = _speeds_for(link)[: 1 if steady else None]
        self._state = arrays.empty_state(self.max_rules, self.max_conditions, speeds, link)
        self._argument_changed()

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {}
        yield {"max_rules": 2, "max_conditions": 1, "steady": True}

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"horizon"}

    def _argument_changed(self) -> None:
        self._state.card.counters["horizon"] = self.horizon or 0

    def expect_delay(self, rows: int) -> None:
        """Take note that labels come about so many rows late, unless `horizon` was given.

        Our evaluators and servers call this by themselves.
        """
        rows = arguments.whole("rows", rows)
        with self._lock:
            self._recover()
            self._state.card.counters["horizon"] = rows if self.horizon is None else self.horizon

    def freeze(self, *, lines: int | None = None, scale: ScoreScale | None = None) -> RuleSet:
        """Return a card for use without further learning. The model itself is unchanged.

        The card is fitted to a sample of the whole past, and does not lean on the latest labels.
        With `lines`, it is a one-page card as `fit_card` makes them. `scale` is as for `fit_card`,
        and gives a card of two classes whole points.
        """
        from streamrules.learners.page import fitting  # Its SciPy modules are slow to import.

        with self._lock:
            self._recover()
            if not self._has_learned():
                return RuleSet()
            if lines is not None:
                return self._with_origin(self._page(lines, scale))
            frozen = copy.deepcopy(self._state)
            card = self._with_origin(self._frozen(frozen))
            warning = freezing.warning_of_drift(self._state, frozen)
        if warning:
            warn(warning)
        return card if scale is None else card.scaled(*fitting.checked_scale(scale))

    @classmethod
    def fit_block(cls, table: Block, **settings: Any) -> RuleSet:
        """Return the frozen card for a whole table, for the scikit-learn estimators."""
        model = cls(**settings)
        return model._fitted_to(table)

    def _page(self, lines: int, scale: ScoreScale | None) -> RuleSet:
        """Fit a one-page card to the sample of the past."""
        from streamrules.learners.page import fitting

        if self.pinned:
            warn("a one-page card has only ranges and groups, so the pinned rules are not on it")
        if forgotten := freezing.warning_of_forgetting(self._state):
            warn(forgotten)
        card, schema = self._state.card, self._schema
        held, n_rows = sample.rows_of_past(self._state, MOST_ROWS)
        outcomes = held.targets if card.is_numeric else held.labels
        records = np.column_stack([outcomes, held.weights, held.rows]).astype(float, copy=False)
        past = held_sample(self, records, card.is_numeric)
        stated = ordering.by_name(self._directions, list(past.block.columns))
        numbers = schema.numeric_names()
        return fitting.fit_page(
            replace(past, rates=held.rates[held.labels], n_rows=n_rows),
            self.recipe,
            lines=fitting.checked_lines(lines),
            scale=fitting.checked_scale(scale or fitting.USUAL_SCALE),
            monotonic_cst={name: stated[name] for name in stated if name in numbers},
            highest_class=schema.classes.by_code[card.ranked[-1]] if len(card.ranked) else None,
        )

    def _frozen(self, state: CardState) -> RuleSet:
        """Freeze a state in place, and return it as rules."""
        self._seat_pinned(state)
        pinned = self.pinned or []
        for number in pinning.unseated(state.card, pinned):
            rule = " AND ".join(map(str, pinned[number]))
            warn(
                f"the pinned {rule} gets no points: no row had a feature or category that it names"
            )
        freezing.freeze(state, self.max_rules)
        text = CardText(state, self._schema, self._known_classes(), pinned)
        return self._with_kinds(text.with_supports(state, self._schema))

    def _fitted_to(self, table: Block) -> RuleSet:
        """Make a whole table the sample of this new model, and freeze that."""
        batch, numbers = split_targets(self, Batch.to_learn(table))
        novelty = self._checked_novelty(batch.train)
        rows = encoding.encode_batch(self._schema, novelty, batch, numbers)
        self._grow_to(len(self._schema.names), len(self._schema.classes), table.columns)
        features, rates = rows.train[:, : self._n_features], self._state.sample.rates
        whole = EncodedRows(features, rows.labels, rows.weights, rows.targets, rates)
        return self._frozen(sample.holding_table(self._state, whole))

    def _seat_pinned(self, state: CardState) -> None:
        pinning.seat(state, self.pinned or [], self._schema, self._n_features, self.max_rules)

    def _count_labels(self) -> float:
        return self._state.card.n_rows

    def _count_rules(self) -> int:
        card = self._state.card
        waiting = len(pinning.unseated(card, self.pinned)) if self.pinned else 0
        return card.n_used - card.first_term + waiting * self._has_learned()

    def _count_conditions(self) -> int:
        card = self._state.card
        if self.pinned:  # They keep the conditions that they were written with.
            return sum(len(rule.conditions) for rule in self.current_card())
        used = slice(card.first_term, card.n_used)
        info, tests = card.terms.info[used], card.terms.tests[used]
        places = np.arange(tests.shape[1])
        counted = (places >= (info["kind"] == c.SLOPE)[:, None]) & (places < info["size"][:, None])
        tests = tests[counted]
        is_number = self._state.bins.features["categorical"][tests["column"]] == 0
        is_band = is_number & np.isfinite(tests["low"]) & np.isfinite(tests["high"])
        return len(tests) + int(is_band.sum())

    def _roster(self) -> RuleSet:
        if not self._has_learned():
            return RuleSet()
        card = self._state.card
        support = card.recent.covered[: card.n_rows].mean(axis=0).tolist()
        text = CardText(self._state, self._schema, self._known_classes(), self.pinned or [])
        return text.rule_set(self._state, support)

    def _check_features(self, names: Collection[FeatureName], new: dict[FeatureName, bool]) -> None:
        pinning.check_kinds(self.pinned or [], new)
        stated = ordering.by_name(self._directions, list(names))
        for rule in self.pinned or ():
            pinning.sign_of(rule, {name: stated.get(name, 0) for name in new if not new[name]})
        for name, categorical in new.items():
            if categorical and stated.get(name) and not isinstance(self._directions, int):
                raise ordering.unordered_feature(name)

    def _note_order(self, names: list[FeatureName]) -> None:
        if not isinstance(self._directions, int):
            self._directions = ordering.by_name(self._directions, names)

    def _grow(self) -> None:
        state = self._with_features(self._width_after(len(self._state.bins.features)))
        if self._n_classes > len(state.sample.rates):
            state = maintenance.with_card(state, self._with_classes(state.card))
        self._state = state
        vars(self).pop("_text", None)

    def _with_classes(self, card: CardArrays) -> CardArrays:
        return maintenance.with_classes(card, self._n_classes)

    def _with_features(self, width: int) -> CardState:
        """Return a state of this width, with counters of its own."""
        schema, count, card = self._schema, self._n_features, self._state.card
        state = self._state.replace(card=card.replace(counters=card.counters.copy()))
        categorical, directions = schema.is_categorical(count, width), np.zeros(width, np.int64)
        if self._directions:
            names = schema.names.by_code[:count]
            stated = ordering.by_name(self._directions, names)
            directions[:count] = [stated.get(name, 0) for name in names]
        by_name = schema.columns_by_name(count, width)
        return maintenance.with_features(state, categorical, directions * ~categorical, by_name)

    def _sized_like(self, saved: dict[str, Any]) -> CardState:
        self._state = self._with_features(self._allowed_width(len(saved["bins"]["features"])))
        n_sampled = len(saved["sample"]["labels"])
        return self._state.replace(sample=self._state.sample.resized(n_sampled))

    def _check_state(self, blank: CardState) -> None:
        arrays.check_state(self._state, blank, self.max_rules, len(self.pinned or ()))
        if self.horizon is not None:
            self._argument_changed()

    def _finish(self) -> None:
        super()._finish()
        maintenance.prune_overflow(self._state, self._schema)

    def _maintain(self) -> None:
        """Review, refit and search if that is due. An interrupted search changes nothing."""
        state, counters = self._state, self._state.card.counters[0]
        if counters["rows"] < counters["next_search"]:
            return
        vars(self).pop("_text", None)
        self._state = maintenance.reviewed(state)
        if self._state.card.counters["in_runs"][0] > counters["in_runs"]:
            self._warnings.append(_IN_RUNS)
        self._state = state = sample.with_free_rows(self._state)
        if maintenance.has_too_many_classes(state):
            maintenance.schedule_search(state)
            return
        for memory, backup in state.backups:
            backup[:] = memory
        try:
            self._revise(state)
        except BaseException:
            for memory, backup in state.backups:
                memory[:] = backup
            raise
        if counters["rows"] == c.FIRST_SEARCH:
            self._warn_of_unmet_features()

    def _revise(self, state: CardState) -> None:
        self._seat_pinned(state)
        waiting = pinning.unseated(state.card, self.pinned or [])
        maintenance.revise(
            state, self.max_rules - len(waiting), functools.partial(alarms.note_rules, self)
        )

    def _warn_of_unmet_features(self) -> None:
        """Warn of a misspelt name, which would otherwise leave its feature free, unnoticed."""
        names = self._schema.names.by_code[: self._n_features]
        directed = ordering.by_name(self._directions, names)
        tested = dict.fromkeys(test.feature for rule in self.pinned or () for test in rule)
        for argument, named in (("monotonic_cst", directed), ("pinned", tested)):
            if unmet := [name for name in named if name not in names]:
                warning = f"{argument} names {listing(unmet)}, which no row has had so far"
                self._warnings.append(warning)

    def _describe(self, row: Doubles | None) -> RuleSet:
        if row is not None:
            return self._text.rule_set(self._state)
        return self._text.with_supports(self._state, self._schema)

    def reasons_one(self, x: Row) -> list[str]:
        """Return the card's lines that apply to a row, as text."""
        return self.itemised_one(x)[0]

    def itemised_one(self, x: Row) -> tuple[list[str], list[Item], Any]:
        """Return those lines as text and as data, and their total, for a service's reply."""
        with self._lock:
            row = self._encode(x)
            return self._text.itemised(self._state, row) if self._n_classes else ([], [], None)

    def current_card(self) -> RuleSet:
        """Return `rules()` without the supports and the population, which take most of its time."""
        with self._lock:
            self._recover()
            if not self._has_learned():
                return RuleSet()
            return self._with_kinds(self._text.rule_set(self._state))

    def population(self) -> Population | None:
        """Describe every feature on the latest rows, for monitoring to compare new rows with."""
        with self._lock:
            self._recover()
            if not self._has_learned():
                return None
            rows = self._state.card.recent.rows[: self._state.card.n_rows]
            shares = np.full(len(rows), 1 / len(rows))
            cuts: dict[int, list[float]] = {column: [] for column in range(self._n_features)}
            return population_in(self._state, self._schema, rows, shares, cuts)

    @functools.cached_property
    def _text(self) -> CardText:
        """The terms in words, kept until the terms or classes change."""
        return CardText(self._state, self._schema, self._known_classes(), self.pinned or [])

    def _to_saved(self) -> dict[str, Any]:
        with self._lock:
            saved = super()._to_saved()
            saved["arguments"]["pinned"] = self.pinned and pinning.as_lists(self.pinned)
            names = list(maintenance.overflow_names(self._state, self._schema).values())
            return {**saved, "directions": self._directions, "overflow": names}

    def _restore_schema(self, saved: dict[str, Any]) -> None:
        self._directions = ordering.checked_directions(saved["directions"])
        super()._restore_schema(saved)

    def _restore_state(self, saved: dict[str, Any]) -> None:
        super()._restore_state(saved)
        held = {c: maintenance.overflow_codes(self._state, [c]) for c in self._schema.overflowed}
        self._schema.restore_overflow(saved.get("overflow", []), held)
