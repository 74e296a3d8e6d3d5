"""The base of CREA and IDRA: the warm-up, and the rule table that it leads to."""

from __future__ import annotations

import abc
import functools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from streamrules import arguments
from streamrules.base import alarms
from streamrules.base.learner import RuleLearner
from streamrules.base.roster import Roster
from streamrules.data.schema import Schema
from streamrules.data.values import FeatureName
from streamrules.errors import listing
from streamrules.jit.arrays import Doubles, Floats, Ints, enlarged
from streamrules.jit.compiling import direct
from streamrules.jit.instructions import SPAN
from streamrules.kernels.binning import bin_edges, checked_binning, checked_bins, range_conditions
from streamrules.learners.idra import arrays, induction, kernels
from streamrules.learners.idra.arrays import (
    ANY,
    BORN,
    GENERAL,
    ID,
    MISSING,
    NONE,
    RETIRED,
    KeyedRules,
)
from streamrules.rules import Condition, Distribution, Operator, Rule, RuleSet
from streamrules.rules.table import NO_PARENT, RuleTable

MAX_WARMUP = 1_000_000


class KeyedLearner(RuleLearner[KeyedRules]):
    """The base of CREA and IDRA, whose rules lie in a hash table.

    It holds `warmup` rows, then fixes the features and their bins and extracts the first rules.
    """

    _kernels = kernels.KERNELS
    _sizing_arguments = "warmup and bins"

    def __init__(
        self,
        warmup: int,
        bins: int,
        binning: str,
        max_features: int,
        features: Iterable[FeatureName] | None,
        nominal_attributes: Iterable[FeatureName] | None,
    ) -> None:
        super().__init__(nominal_attributes)
        self.warmup = arguments.whole("warmup", warmup, 1, MAX_WARMUP)
        self.bins = checked_bins(bins)
        self.binning = checked_binning(binning)
        self.max_features = arguments.whole("max_features", max_features, 1)
        self.features = arguments.names("features", features)
        self._begin_warmup(np.zeros(0))

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {}
        yield {"warmup": 20}

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"binning", "max_features", "features"} if self._warming_up else set()

    @property
    def _warming_up(self) -> bool:
        """Whether it still holds rows back to place its edges. `Watched` asks."""
        return len(self._state.buffer) > 0

    @abc.abstractmethod
    def _put_to_use(self, table: KeyedRules) -> KeyedRules:
        """Give freshly extracted rules room to grow, and decide which of them answer."""

    def _n_general(self, n_features: int) -> int:
        """Return how many general rules cover a row, when so many features are chosen."""
        return 0

    def _n_periods(self) -> int:
        """Return how many periods make up its window."""
        return 0

    def _count_labels(self) -> float:
        return int(self._state.counters["rows"][0])

    def _count_rules(self) -> int:
        return int(self._state.counters["deciding"].item()) if self._n_classes > 1 else 0

    def _count_conditions(self) -> int:
        return int(direct[arrays.count_conditions](self._state))

    def _table_of(self, positions: Ints) -> RuleTable:
        """Return a copy of the rules at these positions."""
        table = self._state
        rules, origins = table.rules.take(positions), table.origins.take(positions, axis=0)
        layout = self._schema, table.columns, table.edges, table.keys.take(positions, axis=0)
        parent_ids = table.origins[:, ID].take(rules["parent"], mode="clip")
        return RuleTable(
            ids=origins[:, ID],
            born=origins[:, BORN],
            parents=np.where(rules["parent"] < 0, NO_PARENT, parent_ids),
            classes=self._known_classes(),
            # NumPy sums over the classes far faster when each class's counts lie together.
            counts=np.asfortranarray(table.counts.take(positions, axis=0)),
            decides=rules["decides"] & (self._n_classes > 1),
            covered=rules["covered"],
            right=rules["right"],
            conditions_at=functools.partial(_conditions, *layout),
        )

    def _stored(self) -> Ints:
        """Return the positions of all the rules but those that have been replaced."""
        return np.flatnonzero(self._state.rules["parent"][: self._state.size] != RETIRED)

    def _roster(self) -> Roster:
        return Roster.of_table(self._table_of(self._stored()), self._state.class_counts.sum())

    def _columns_read(self) -> list[int] | None:
        table = self._state
        may_warm_up = len(table.buffer) or table.counters["watched"][0]
        return None if may_warm_up else sorted(table.columns.tolist())

    def _begin_warmup(self, class_counts: Floats) -> None:
        self._state = self._empty_table(class_counts, [], self.warmup)

    def _empty_table(
        self, class_counts: Floats, columns: list[int], buffer_rows: int
    ) -> KeyedRules:
        width, periods = len(columns), self._n_periods()
        counters = np.zeros(1, arrays.COUNTERS)
        for lasting in ("rows", "next_id") if hasattr(self, "_state") else ():
            counters[lasting] = self._state.counters[lasting]
        return KeyedRules(
            counters=counters,
            class_counts=class_counts,
            columns=np.array(columns, np.int64),
            edges=np.full((width, -(-self.bins // SPAN) * SPAN), np.inf),
            seen=np.zeros((width, MISSING + 1), np.bool_),
            keys=np.zeros((0, arrays.words_for(width)), np.int64),
            counts=np.zeros((0, len(class_counts))),
            rules=np.zeros(0, arrays.RULE),
            origins=np.zeros((0, 2), np.int64),
            masks=np.zeros((1, arrays.words_for(width)), np.int64),
            mask_users=np.zeros(1, np.int64),
            leading=np.zeros(self._n_general(width), np.int64),
            earlier_counts=np.zeros((0, periods, len(class_counts))),
            earlier_class_counts=np.zeros((periods, len(class_counts))),
            buffer=np.full((buffer_rows, self._n_features + 2), np.nan),
        )

    def _grow(self) -> None:
        table = self._state
        buffer, width = table.buffer, self._width_after(table.buffer.shape[1] - 2)
        if width + 2 > buffer.shape[1]:
            held = enlarged(buffer[:, :-2], (len(buffer), width), np.nan)
            buffer = np.hstack([held, buffer[:, -2:]])
        widened = {}
        for name in ("counts", "class_counts", "earlier_counts", "earlier_class_counts"):
            by_class = getattr(table, name)
            widened[name] = enlarged(by_class, (*by_class.shape[:-1], self._n_classes))
        self._state = table.replace(buffer=buffer, **widened)

    def _sized_like(self, saved: dict[str, Any]) -> KeyedRules:
        buffer_rows = self.warmup if len(saved["buffer"]) else 0
        table = self._empty_table(self._state.class_counts, saved["columns"].tolist(), buffer_rows)
        masks = enlarged(table.masks, (len(saved["masks"]), table.masks.shape[1]))
        buffer = np.empty((buffer_rows, self._allowed_width(saved["buffer"].shape[-1] - 2) + 2))
        table = table.replace(masks=masks, mask_users=masks[:, 0], buffer=buffer)
        return table.with_room(len(saved["keys"]))

    def _check_state(self, blank: KeyedRules) -> None:
        arguments.check_range("columns", self._state.columns, self._n_features)
        categorical = self._schema.is_categorical(self._n_features, blank.buffer.shape[1] - 2)
        arrays.check_table(self._state, categorical, self.bins)

    def _maintain(self) -> None:
        if 0 < len(self._state.buffer) == self._state.counters["buffered"][0]:
            self._end_warmup()

    def _end_warmup(self) -> None:
        """Choose the features and their bins from the held rows, and extract the first rules."""
        buffer = self._state.buffer
        labels = induction.WarmupLabels(
            buffer[:, -2].astype(np.int64), buffer[:, -1].copy(), self._n_classes
        )
        candidates, warnings = self._candidates(buffer)
        edges = self._edges(buffer, candidates)
        codes = induction.value_codes(buffer, candidates, edges)
        ranking = np.argsort(-induction.gain_ratios(codes, labels), kind="stable")
        chosen = np.sort(ranking if self.features else ranking[: self.max_features])
        codes = codes.take(chosen, axis=1)

        table = self._empty_table(self._state.class_counts, [candidates[i] for i in chosen], 0)
        table.edges[:] = edges[chosen]
        table.leading[:] = chosen.searchsorted(ranking[: len(table.leading)])
        table.seen[np.arange(len(chosen)), codes] = True
        self._state = self._put_to_use(_with_rules(table, *induction.extract_rules(codes, labels)))
        self._warnings += warnings
        alarms.note_rules(self)

    def _edges(self, buffer: Floats, columns: list[int]) -> Floats:
        edges = np.full((len(columns), self._state.edges.shape[1]), np.inf)
        for line, column in zip(edges, columns, strict=True):
            if column in self._schema.categories:
                line[:] = np.nan
            else:
                column_edges = bin_edges(buffer[:, column], self.bins, self.binning)
                line[: len(column_edges)] = column_edges
        return edges

    def _candidates(self, buffer: Floats) -> tuple[list[int], list[str]]:
        """Return the columns that rules may test, by name, and warnings of the others."""
        warnings = []
        names, categories = self._schema.names.by_code, self._schema.categories
        columns = self._schema.columns_by_name(self._n_features).tolist()
        if self.features:
            if absent := [name for name in self.features if name not in names[: self._n_features]]:
                warnings.append(f"{self} saw no value of {listing(absent)} during its warm-up")
            columns = [column for column in columns if names[column] in self.features]
        alike = ((buffer == buffer[0]) | (np.isnan(buffer) & np.isnan(buffer[0]))).all(axis=0)
        constant = {column for column in columns if alike[column]}
        if constant:
            warnings.append(
                f"{self} found {self._names_of(constant)} constant during its "
                f"warm-up of {self.warmup:,} rows; a longer warmup may give better rules"
            )
        if self.features:
            return columns, warnings
        columns = [column for column in columns if column not in constant]
        identifiers = {
            column
            for column in columns
            if induction.looks_like_identifier(buffer[:, column], column in categories)
        }
        if len(identifiers) == len(columns):  # A lone rising number is better than nothing.
            identifiers &= set(categories)
        if identifiers:
            warnings.append(
                f"{self} left out {self._names_of(identifiers)} as an identifier or "
                "time stamp; name the columns in features= to use it"
            )
        return [column for column in columns if column not in identifiers], warnings

    def _names_of(self, columns: set[int]) -> str:
        return listing(self._schema.names.by_code[column] for column in sorted(columns))

    def _describe(self, row: Doubles | None) -> RuleSet:
        table = self._state
        if row is None:
            shown = _in_order(table)
        else:
            index = direct[kernels.answering_rule](table, row)
            shown = [index] if index != NONE else []
        overall = table.class_counts.tolist()
        shown = shown if len(overall) > 1 else []  # With one class, the fallback says it all.
        rules = []
        for index in shown:
            counts = table.counts[index].tolist()
            conditions = _conditions(self._schema, table.columns, table.edges, table.keys, index)
            support = sum(counts) / max(sum(overall), sum(counts))
            rules.append(Rule(conditions, Distribution.of(counts), support))
        return RuleSet(tuple(rules), Rule((), Distribution.of(overall)), self.classes)


def _conditions(
    schema: Schema, columns: Ints, edges: Floats, keys: Ints, rule: int
) -> tuple[Condition, ...]:
    """Return the conditions that one of the keys stands for."""
    codes, conditions = arrays.unpacked(keys[rule].tolist(), len(columns)), []
    for feature, (column, code) in enumerate(zip(columns.tolist(), codes, strict=True)):
        name = schema.names.by_code[column]
        if code == ANY:
            continue
        if code == MISSING:
            conditions.append(Condition(name, Operator.MISSING))
        elif column in schema.categories:
            conditions.append(Condition(name, Operator.EQUALS, schema.category(column, code)))
        else:
            conditions += range_conditions(name, edges[feature], code)
    return tuple(conditions)


def _in_order(table: KeyedRules) -> list[int]:
    """Return the decision rules, then the general ones from the longest, each by support."""

    def n_dropped(rule: int) -> int:
        is_general = table.rules["parent"][rule] == GENERAL
        codes = arrays.unpacked(table.keys[rule].tolist(), len(table.columns))
        return codes.count(ANY) if is_general else 0

    deciding = np.flatnonzero(table.rules["decides"][: table.size])
    by_support = deciding[np.argsort(-table.counts[deciding].sum(1), kind="stable")]
    return sorted(by_support.tolist(), key=n_dropped)


def _with_rules(table: KeyedRules, keys: Ints, counts: Floats) -> KeyedRules:
    """Fill an empty table with rules, given each one's value codes and class counts."""
    records = np.zeros(len(keys), arrays.RULE)
    records["weight"], records["parent"] = counts.sum(axis=1), NONE
    masks = {(0,) * table.keys.shape[1]: 0}
    blanks = map(tuple, arrays.packed(ANY * (keys == ANY)).tolist())
    records["mask"] = [masks.setdefault(mask, len(masks)) for mask in blanks]
    users = np.bincount(records["mask"], minlength=1)
    users[0] = 0
    ids = table.counters["next_id"] + np.arange(len(keys))
    table.counters["size"] = len(keys)
    table.counters["next_id"] += len(keys)
    return table.replace(
        keys=arrays.packed(keys),
        counts=counts,
        earlier_counts=np.zeros((len(keys), *table.earlier_class_counts.shape)),
        rules=records,
        origins=np.column_stack([ids, table.counters["rows"].repeat(len(keys))]),
        masks=np.array(list(masks), np.int64),
        mask_users=users,
    )
