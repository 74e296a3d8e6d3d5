"""The schema: how a learner numbers its features, categories and classes, and encodes a row.

A row is an array of doubles with a column per feature. A category is its position in the
feature's vocabulary, and a missing value is NaN.
"""

from __future__ import annotations

import math
import numbers
import operator
import struct
from array import array
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from streamrules.core.arguments import check_range
from streamrules.core.errors import InputError, listing
from streamrules.jit.arrays import Doubles, Flags, Ints, Packed
from streamrules.rules.values import FeatureName, Label, Row, is_missing

MAX_FEATURES = 20_000
MAX_CLASSES = 1_000
MAX_CATEGORIES = 1_000
POOLED = MAX_CATEGORIES
"""The code of every category outside the vocabulary. It is not missing, and equals nothing."""


class Vocabulary(dict[Any, int]):
    """Values numbered in order of arrival."""

    def __init__(self, values: Iterable[Any] = ()) -> None:
        self.by_code = list(values)
        super().__init__((value, code) for code, value in enumerate(self.by_code))

    def add(self, value: Any) -> int:
        if value not in self:
            self[value] = len(self)
            self.by_code.append(value)
        return self[value]

    def truncate(self, size: int) -> None:
        """Forget all but the first values, even if an `add` was interrupted."""
        for value in list(self)[size:]:
            del self[value]
        del self.by_code[size:]


class Sizes(NamedTuple):
    """How much a schema held at some moment. It only ever grows, so this is enough to go back."""

    features: int
    classes: int
    categories: dict[int, int]
    overflowed: int


def plain(value: Any, what: str) -> str | bool | int | float:
    """Return a label or category as a built-in value. A whole number becomes an int."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    result = as_number(value, what, "text, a boolean or a number")
    return int(result) if result.is_integer() and abs(result) <= 2**53 else result


def as_number(value: Any, what: str, expected: str = "a number, as it was before") -> float:
    if not isinstance(value, float | numbers.Real | Decimal | np.bool_):
        raise InputError(f"{what} must be {expected}, not {value!r}")
    if abs(value) > 1.7976931348623157e308:  # type: ignore[operator]
        raise _infinite(what)
    return float(value)


def _infinite(what: str) -> InputError:
    return InputError(f"{what} is infinite; give a finite number or a missing value")


def name_key(name: FeatureName) -> tuple[str, str]:
    return str(name), type(name).__name__


def check_class_count(count: int) -> None:
    if count > MAX_CLASSES:
        raise InputError(f"more than {MAX_CLASSES:,} classes; is the target a measurement?")


class Schema:
    """The features, categories and classes that a learner has been taught.

    A feature is categorical if its first value is text or a boolean, or if it is in `nominal`.
    With `class_order`, those are the only classes.
    """

    def __init__(
        self,
        nominal: Iterable[FeatureName] | None = None,
        class_order: Iterable[Label] | None = None,
    ) -> None:
        self.nominal = tuple(nominal or ())
        self.names = Vocabulary()
        self.categories: dict[int, Vocabulary] = {}
        self.classes = Vocabulary(plain(label, "a label") for label in class_order or ())
        self.closed = class_order is not None
        self.overflowed: list[int] = []
        self._prepare_packing()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._prepare_packing()

    def to_saved(self) -> dict[str, Any]:
        return {
            "features": list(self.names),
            "categories": {column: list(values) for column, values in self.categories.items()},
            "classes": list(self.classes),
            "overflowed": list(self.overflowed),
        }

    def restore(self, saved: dict[str, Any]) -> None:
        if self.closed and list(self.classes) != saved["classes"]:
            raise ValueError("its classes are not those of class_order")
        self.names, self.classes = Vocabulary(saved["features"]), Vocabulary(saved["classes"])
        self.categories = {column: Vocabulary(v) for column, v in saved["categories"].items()}
        self.overflowed = saved["overflowed"]
        self._prepare_packing()
        limits = [("features", self.names, MAX_FEATURES), ("classes", self.classes, MAX_CLASSES)]
        limits += [("categories", values, MAX_CATEGORIES) for values in self.categories.values()]
        for what, values, most in limits:
            if not len(values) == len(values.by_code) <= most:
                raise ValueError(f"its {what} are repeated, or are too many")
        check_range("categories", list(self.categories), len(self.names))

    def sizes(self) -> Sizes:
        categories = {column: len(values) for column, values in self.categories.items()}
        return Sizes(len(self.names), len(self.classes), categories, len(self.overflowed))

    def truncate(self, sizes: Sizes) -> None:
        """Forget whatever was added since the schema had these sizes."""
        self.names.truncate(sizes.features)
        self.classes.truncate(sizes.classes)
        self.categories = {c: values for c, values in self.categories.items() if c < sizes.features}
        for column, values in self.categories.items():
            values.truncate(sizes.categories.get(column, 0))
        del self.overflowed[sizes.overflowed :]
        self._prepare_packing()

    def check_row(self, x: Row) -> None:
        """Refuse a row whose values could not be learned."""
        self.new_features(x)

    def is_categorical(self, count: int) -> Flags:
        return np.array([column in self.categories for column in range(count)], np.bool_)

    def columns_by_name(self, count: int) -> Ints:
        """Return the first `count` columns in the order in which they win ties."""
        return np.array(sorted(range(count), key=lambda i: name_key(self.names.by_code[i])), int)

    def pack_familiar(self, x: Row) -> Packed | None:
        """Encode a complete row that brings nothing new, leaving infinities for the kernel to find.

        This takes a fraction of the time of `encode`.
        """
        if type(x) is not dict or len(x) != self._width:
            return None
        try:
            if not self.categories:
                return self._pack(*self._pick(x))
            values = list(self._pick(x))
            for column, vocabulary in self.categories.items():
                values[column] = vocabulary[values[column]]
            return self._pack(*values)
        except (KeyError, TypeError, ValueError, OverflowError, struct.error):
            return None

    def pack_known(self, x: Row) -> Packed | None:
        """Encode a row that may have gaps, unless it brings a new feature or category."""
        row = self.encode(x)
        pooled = [column for column in self.categories if row[column] == POOLED]
        unseen = (name for name in x if name not in self.names and not is_missing(x[name]))
        known = all(column in self.overflowed for column in pooled) and not [*unseen]
        return row.tobytes() if known else None

    def encode(self, x: Row) -> Doubles:
        """Encode any row. Features that were never taught are ignored."""
        row = array("d", [math.nan]) * len(self.names)
        for name, value in _cells(x):
            if (column := self.names.get(name)) is not None:
                row[column] = self.encode_value(column, value)
        return row

    def encode_value(self, column: int, value: Any) -> float:
        vocabulary = self.categories.get(column)
        if vocabulary is None and type(value) in (float, int) and -1e308 < value < 1e308:
            return float(value)
        if vocabulary is not None and type(value) is str:
            return vocabulary.get(value, POOLED)
        what = f"feature {self.names.by_code[column]!r}"
        if vocabulary is None:
            return as_number(value, what)
        return vocabulary.get(plain(value, what), POOLED)

    def infinity_in(self, x: Row) -> InputError:
        """Return the error for a familiar row in which a kernel found an infinity."""
        return _infinite(f"feature {next(n for n, v in x.items() if v in (-math.inf, math.inf))!r}")

    def admit(self, x: Row, y: Label, new: dict[FeatureName, bool]) -> tuple[Doubles, int]:
        """Encode a row to be learned, taking in its `new_features`. A refusal changes nothing."""
        self.check_room(len(new), [y])
        row = self.encode(x)
        self.add_features({name: new[name] for name in sorted(new, key=name_key)})
        pooled = [c for c in self.categories if c >= len(row) or row[c] == POOLED]
        for column in pooled:
            self.add_category(column, x[self.names.by_code[column]])
        return self.encode(x) if new or pooled else row, self.classes.add(plain(y, "a label"))

    def new_features(self, x: Row) -> dict[FeatureName, bool]:
        """Return whether each feature that the row brings is categorical."""
        return {n: self.starts_categorical(n, v) for n, v in _cells(x) if n not in self.names}

    def starts_categorical(self, name: FeatureName, first_value: Any) -> bool:
        value = plain(first_value, f"feature {name!r}")
        return name in self.nominal or isinstance(value, str | bool)

    def check_room(self, new_features: int, labels: Iterable[Label]) -> None:
        if len(self.names) + new_features > MAX_FEATURES:
            raise InputError(f"more than {MAX_FEATURES:,} features")
        new_classes = []
        for label in labels:
            if is_missing(label):
                raise InputError("a row cannot be learned without a label")
            if plain(label, "a label") not in self.classes:
                new_classes.append(label)
        if new_classes and self.closed:
            raise InputError(
                f"label {new_classes[0]!r} is not in class_order: {listing(self.classes)}"
            )
        check_class_count(len(self.classes) + len(new_classes))

    def add_features(self, categorical: dict[FeatureName, bool]) -> None:
        for name, is_categorical in categorical.items():
            column = self.names.add(name.item() if isinstance(name, np.generic) else name)
            if is_categorical:
                self.categories[column] = Vocabulary()
        if categorical:
            self._prepare_packing()

    def add_category(self, column: int, value: Any) -> None:
        vocabulary = self.categories[column]
        if len(vocabulary) < MAX_CATEGORIES:
            vocabulary.add(plain(value, "a category"))
        elif column not in self.overflowed and value not in vocabulary:
            self.overflowed.append(column)

    def warnings_since(self, sizes: Sizes) -> list[str]:
        return [
            f"feature {self.names.by_code[column]!r} has more than {MAX_CATEGORIES:,} "
            "categories; the rest are pooled, and no rule tests them"
            for column in self.overflowed[sizes.overflowed :]
        ]

    def _prepare_packing(self) -> None:
        names = self.names.by_code
        self._pick: Callable[[Row], Any] = operator.itemgetter(*names or [None])
        self._pack = struct.Struct(f"{len(names)}d").pack
        self._width = len(names) if len(names) > 1 else -1  # One name would not give a tuple.


def _cells(x: Row) -> Iterable[tuple[FeatureName, Any]]:
    if not isinstance(x, Mapping):
        raise InputError(f"a row must be a dict of features, not {type(x).__name__}")
    return ((name, value) for name, value in x.items() if not is_missing(value))
