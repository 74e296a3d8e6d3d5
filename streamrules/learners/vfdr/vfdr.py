"""The VFDR learner."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from streamrules import arguments
from streamrules.base import alarms
from streamrules.base.guarded import locked_arguments
from streamrules.base.learner import RuleLearner
from streamrules.base.roster import Roster
from streamrules.data.schema import Schema
from streamrules.data.values import FeatureName
from streamrules.errors import InputError
from streamrules.jit.arrays import Doubles, Floats
from streamrules.jit.compiling import direct
from streamrules.kernels.conditions import CONDITION, conditions_from
from streamrules.learners.vfdr import expansion, kernels
from streamrules.learners.vfdr.arrays import (
    LEAST_VARIANCE,
    WEIGHT,
    VfdrState,
    check_state,
    empty_state,
    in_units_of,
    resized,
)
from streamrules.rules import (
    Distribution,
    FirstHit,
    Frequencies,
    Gaussian,
    MostConfident,
    NaiveBayes,
    Rule,
    RuleSet,
    Vote,
)

_COMBINATIONS = {"first_hit": FirstHit(), "weighted_sum": Vote(), "weighted_max": MostConfident()}
_FIRST_SLOTS = 8
_LIGHT = 0.01
"""If the first rows are lighter than this, they count as 1, or no bound would ever be met."""


@locked_arguments
class VFDR(RuleLearner[VfdrState]):
    """Very Fast Decision Rules: each rule gains a condition once its rows clearly favour one.

    Parameters
    ----------
    ordered
        Whether only the first covering rule learns a row, or all of them do.
    rule_prediction
        A rule predicts by naive Bayes (`"nb"`) or by its class frequencies (`"majority"`).
    combination
        How covering rules answer: `"first_hit"`, `"weighted_sum"` (their mean) or
        `"weighted_max"` (the most confident). By default, an unordered set of naive Bayes
        rules uses the sum, and any other the first hit, which an ordered set must.
    adaptive
        Watch each rule's error rate, and delete the rule when it rises (AVFDR). An evaluator
        records each deletion as an alarm.
    bound
        `"hoeffding"`, or `"mcdiarmid"`, which is valid for entropy but needs far more rows.
    delta
        The accepted chance of choosing the wrong feature.
    tie_threshold
        Once the bound is below this, the best feature is taken however close the second is.
    grace_period
        The number of rows that a rule learns between attempts to expand.
    min_branch_share
        A cut must leave more than this share of a rule's rows on each side.
    nb_threshold
        Naive Bayes waits until a rule has this much weight.
    max_rules, max_conditions
        At these limits no further rule, or condition, is added.
    nominal_attributes
        Features whose numbers are codes.

    References
    ----------
    Gama and Kosina, "Learning Decision Rules from Data Streams", IJCAI 2011.
    Kosina and Gama, "Very Fast Decision Rules for Classification in Data Streams", 2015.

    Examples
    --------
    >>> model = VFDR(rule_prediction="majority")
    >>> for age in [25, 35, 45, 65, 75] * 50:
    ...     model.learn_one({"age": age}, "call" if age > 60 else "skip")
    >>> print(model.rules())
    IF age <= 45 THEN skip 100%  [support 60.0%]
    OTHERWISE call 100%
    """

    _kernels = kernels.KERNELS
    _sizing_arguments = "max_conditions"
    _saved_attributes = ("_combination", "_criterion")

    def __init__(
        self,
        *,
        ordered: bool = False,
        rule_prediction: str = "nb",
        combination: str | None = None,
        adaptive: bool = False,
        bound: str = "hoeffding",
        delta: float = 1e-6,
        tie_threshold: float = 0.05,
        grace_period: int = 200,
        min_branch_share: float = 0.1,
        nb_threshold: float = 0.0,
        max_rules: int = 100,
        max_conditions: int = 16,
        nominal_attributes: Iterable[FeatureName] | None = None,
    ) -> None:
        super().__init__(nominal_attributes)
        self.ordered = arguments.flag("ordered", ordered)
        self.rule_prediction = arguments.one_of(
            "rule_prediction", rule_prediction, "nb", "majority"
        )
        self.combination = combination
        if combination is None:
            combination = "first_hit" if ordered or rule_prediction != "nb" else "weighted_sum"
        self._combination = arguments.one_of("combination", combination, *_COMBINATIONS)
        self.adaptive = arguments.flag("adaptive", adaptive)
        self.bound = arguments.one_of("bound", bound, "hoeffding", "mcdiarmid")
        self.delta = arguments.number("delta", delta, 0, 1, above=True)
        self.tie_threshold = arguments.number("tie_threshold", tie_threshold, 0)
        self.grace_period = arguments.whole("grace_period", grace_period, 1)
        self.min_branch_share = arguments.number("min_branch_share", min_branch_share, 0, 0.5)
        self.nb_threshold = arguments.number("nb_threshold", nb_threshold, 0)
        self.max_rules = arguments.whole("max_rules", max_rules, 1)
        self.max_conditions = arguments.whole("max_conditions", max_conditions, 1, 1000)
        if ordered and combination != "first_hit":
            raise InputError(f"an ordered rule set cannot use combination={combination!r}")
        self._criterion = expansion.Criterion(
            bound == "mcdiarmid", float(delta), float(tie_threshold), float(min_branch_share)
        )
        self._state = empty_state(self.max_conditions)
        counters = self._state.counters
        counters["ordered"], counters["adaptive"] = ordered, adaptive
        counters["grace"] = grace_period
        counters["combination"] = list(_COMBINATIONS).index(combination)
        counters["bayes_from"] = nb_threshold if rule_prediction == "nb" else np.inf

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {}
        yield {"grace_period": 20, "tie_threshold": 1.0, "adaptive": True}

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"max_rules"}

    @property
    def _sounds_alarms(self) -> bool:
        return self.adaptive

    def _count_labels(self) -> float:
        return int(self._state.counters["rows"][0])

    def _count_rules(self) -> int:
        return int(self._state.counters["used"][0]) - 1

    def _grow(self) -> None:
        width = self._width_after(len(self._state.categorical))
        self._state = self._resized(len(self._state.rules.info), width)

    def _resized(self, slots: int, width: int) -> VfdrState:
        return resized(self._state, slots, width, self._n_classes).replace(
            categorical=self._schema.is_categorical(self._n_features, width),
            by_name=self._schema.columns_by_name(self._n_features, width),
        )

    def _sized_like(self, saved: dict[str, Any]) -> VfdrState:
        width = self._allowed_width(len(saved["categorical"]))
        return self._resized(len(saved["rules"]["info"]), width)

    def _check_state(self, blank: VfdrState) -> None:
        check_state(self._state, blank)
        for setting in ("ordered", "combination", "adaptive", "grace", "bayes_from"):
            self._state.counters[setting] = blank.counters[setting]
        if not self._count_labels():  # An earlier release kept only their weight.
            self._state.counters["rows"] = self._state.counters["weight"].clip(0, 2**53)

    def _count_conditions(self) -> int:
        return int(self._state.rules.info["size"][1 : self._count_rules() + 1].sum())

    def _roster(self) -> Roster:
        rules, used = self._state.rules, slice(1, self._count_rules() + 1)
        info, counts = rules.info[used].copy(), rules.counts[used]
        counts = np.where(counts.any(axis=1, keepdims=True), counts, rules.inherited[used])
        tests = [
            line[:size].copy() for line, size in zip(rules.tests[used], info["size"], strict=True)
        ]
        schema, weight = self._schema, self._state.counters["weight"]
        return Roster(
            ids=info["id"],
            decides=np.ones(len(info), np.bool_),
            forms=np.array([hash(line.tobytes()) for line in tests], np.int64),
            verdicts=counts.argmax(axis=1) if len(info) else info["id"],
            classes=self._known_classes(),
            support=np.minimum(info["covered"] / (weight - info["since"]), 1),
            accuracy=counts.max(axis=1, initial=0) / counts.sum(axis=1),
            text_at=lambda at: str(Rule(conditions_from(schema, tests[at]), Distribution(()))),
            standing_at=lambda _: "a test clearly split the rows that no rule covered",
        )

    def _maintain(self) -> None:
        mean_weight = self._state.counters["weight"][0] / self.grace_period
        if 0 < mean_weight < _LIGHT and self._state.rules.info["due"][0]:
            self._state = in_units_of(self._state, float(mean_weight))
        if self.adaptive:
            drifted = self._state.rules.info["drifted"][: self._count_rules() + 1]
            for slot in np.flatnonzero(drifted)[::-1].tolist():
                direct[expansion.delete](self._state, slot)
                if slot and (listener := alarms.listener()):  # The default rule only starts afresh.
                    listener.hear(self)
                    alarms.note_rules(self, removed="its error rate rose")
        while True:
            slot, test = direct[expansion.next_expansion](self._state, self._criterion)
            if slot == expansion.NONE:
                return
            self._expand(slot, expansion.extended(self._tests(slot), test))

    def _tests(self, slot: int) -> list[expansion.Test]:
        rules = self._state.rules
        return list(rules.tests[slot, : rules.info["size"][slot]].tolist())

    def _exists(self, tests: list[expansion.Test]) -> bool:
        stored, (_, low, high) = self._state.rules.tests[: self._count_rules() + 1], tests[-1]
        likely = ((stored["low"] == low) & (stored["high"] == high)).nonzero()[0]
        return any(set(tests) == set(self._tests(slot)) for slot in likely.tolist())

    def _expand(self, slot: int, tests: list[expansion.Test]) -> None:
        state, n_rules = self._state, self._count_rules()
        full = len(tests) > self.max_conditions or (slot == 0 and n_rules >= self.max_rules)
        if full or self._exists(tests):
            state.rules.info[["rows", "due"]][slot] = 0
        elif slot == 0 and n_rules + 1 == len(state.rules.info):
            # The rule stays due, and is ranked again once there is room.
            slots = min(max(2 * (n_rules + 1), _FIRST_SLOTS), self.max_rules + 1)
            self._state = self._resized(slots, len(state.categorical))
        else:
            share = state.sides[expansion.BEST_SIDE].sum() / state.rules.counts[slot].sum()
            direct[expansion.expand](state, slot, np.array(tests, CONDITION), float(share))
            alarms.note_rules(self)

    def _describe(self, row: Doubles | None) -> RuleSet:
        state, slots = self._state, list(range(self._count_rules() + 1))
        if row is not None:
            count = direct[kernels.count_covering](state, row)
            slots = state.covering[: 1 if self._combination == "first_hit" else count].tolist()
        described = [_describe_rule(state, self._schema, slot) for slot in slots]
        rules = tuple(rule for rule in described if rule.conditions)
        # If some rule covers the row, the fallback is not consulted and any will do.
        return RuleSet(rules, described[0], self.classes, _COMBINATIONS[self._combination])


def _describe_rule(state: VfdrState, schema: Schema, slot: int) -> Rule:
    """Return the rule in one slot, with its naive Bayes model if it uses one."""
    rules, counters, info = state.rules, state.counters[0], state.rules.info[slot]
    counts = rules.counts[slot].tolist()
    shares = Distribution.of(counts if sum(counts) else rules.inherited[slot].tolist())
    conditions = conditions_from(schema, rules.tests[slot, : info["size"]])
    support = (
        min(float(info["covered"] / (counters["weight"] - info["since"])), 1.0) if slot else None
    )
    if sum(counts) == 0 or sum(counts) < counters["bayes_from"]:
        return Rule(conditions, shares, support)
    columns = [column for column in state.by_name.tolist() if column < len(schema.names)]
    models = (_evidence(state, schema, slot, column, counts) for column in columns)
    return Rule(conditions, NaiveBayes(shares.probabilities, tuple(filter(None, models))), support)


def _evidence(
    state: VfdrState, schema: Schema, slot: int, column: int, counts: list[float]
) -> Gaussian | Frequencies | None:
    """Return what a rule knows of one feature's values in each class, if anything."""
    rules, name = state.rules, schema.names.by_code[column]
    if column not in schema.categories:
        return _gaussian(name, rules.moments[slot, :, :, column], counts)
    count = rules.n_values[slot, column]
    if count == 0:
        return None
    codes = rules.values[slot, column, :count].astype(np.int64).tolist()
    categories = tuple(schema.categories[column].by_code[code] for code in codes)
    sizes = rules.moments[slot, 1:, WEIGHT, column] + count
    likelihoods = (rules.tallies[slot, column, :count] + 1) / sizes
    return Frequencies(name, categories, tuple(map(tuple, likelihoods.tolist())))


def _gaussian(name: object, moments: Floats, counts: list[float]) -> Gaussian | None:
    (size, _, squares), *lines = moments.tolist()
    overall = squares / size if size else 0.0
    never_seen = any(count and not line[WEIGHT] for line, count in zip(lines, counts, strict=True))
    if overall <= LEAST_VARIANCE or never_seen:
        return None
    deviations = tuple(
        ((squares + overall) / weight) ** 0.5 if weight else 1.0 for weight, _, squares in lines
    )
    return Gaussian(name, tuple(mean for _, mean, _ in lines), deviations)
