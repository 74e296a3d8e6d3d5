"""The schema: how a learner numbers its features, categories and classes, and encodes a row.

Every route to a learner ends here, so this is where a cell gets its meaning: the kind of its
feature decides whether it is a number or a category, and `meaning` which one.

A row is an array of doubles with a column per feature. A category is its position in the
feature's vocabulary, and a missing value is NaN.
"""

from __future__ import annotations

import bisect
import math
from array import array
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from streamrules.arguments import check_range
from streamrules.data.meaning import as_builtin, is_blank, is_gap, meaning, quantity
from streamrules.data.names import renamed
from streamrules.data.ranges import Range, is_range
from streamrules.data.values import FeatureName, Label, Row, is_missing
from streamrules.data.vocabulary import Meanings, Overflow, Vocabulary, warning_of_numbers
from streamrules.errors import InputError, listing, no_feature_among, no_label, option, warn
from streamrules.jit.arrays import Doubles, Flags, Floats, Ints
from streamrules.pickling import picklable

MAX_FEATURES = 20_000
MAX_CLASSES = 1_000
MAX_CATEGORIES = 1_000
POOLED = MAX_CATEGORIES
"""The code of a category outside the vocabulary. It is not missing, and equals nothing."""
_NARROW = 64
"""A row of up to this many features has no spare columns."""
Layout: TypeAlias = tuple[bytearray, dict[Any, int], dict[int, Meanings]]
"""How a kernel encodes a dict: room for the row, each feature's column, and the vocabularies."""


def encoded_layout(row: Doubles) -> Layout:
    """Return the layout that hands a kernel a row that is encoded already."""
    return bytearray(row), {}, {}


class Sizes(NamedTuple):
    """How much a schema held at some moment. It only ever grows, so this is enough to go back."""

    features: int
    classes: int
    categories: dict[int, int]
    overflowed: int


def name_key(name: FeatureName) -> tuple[str, str]:
    """Return what sorts features by name, even if their names are of several types."""
    return str(name), type(name).__name__


def room_for(n_features: int) -> int:
    """Return the width of a row. A wide one has spare columns, so that growth is seldom needed."""
    step = 1 if n_features <= _NARROW else 1 << (n_features.bit_length() - 3)
    return -(-n_features // step) * step


def check_class_count(count: int) -> None:
    """Refuse more classes than a schema holds."""
    if count > MAX_CLASSES:
        raise InputError(
            f"more than {MAX_CLASSES:,} classes; if the target is a measurement, predict it with a "
            f"regressor, and say {option('task', 'regression')}"
        )


@picklable
class Schema:
    """The features, categories and classes that a learner has been taught.

    A feature is categorical if its first value is text or a boolean, or if it is in `nominal`.
    The categories of those, and of the `coded` features, match only as they are written.
    With `class_order`, those are the only classes.

    A learner that never indexes by a category may set `overflow`. A category that finds the
    vocabulary full then has a code of its own above `POOLED`, and its name is kept there.

    A learner that uses the order of values sets `keeps_order`. A feature whose first value is a
    range is then numeric, and is among the `ranged`.
    """

    overflow: Overflow | None = None
    keeps_order = False
    ranged: frozenset[FeatureName] = frozenset()
    coded: frozenset[FeatureName] = frozenset()
    has_coded_classes = False

    def __init__(
        self,
        nominal: Iterable[FeatureName] | None = None,
        class_order: Iterable[Label] | None = None,
    ) -> None:
        self.nominal = tuple(nominal or ())
        self.names = Vocabulary()
        self.categories: dict[int, Meanings] = {}
        self.classes = Meanings(as_builtin(label, "a label") for label in class_order or ())
        self.closed = class_order is not None
        self.overflowed: list[int] = []
        self._prepare()

    def __getstate__(self) -> dict[str, Any]:
        kept = (name for name in vars(self) if not name.startswith("_") and name != "layout")
        return {name: vars(self)[name] for name in kept}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._prepare()

    def to_saved(self) -> dict[str, Any]:
        """Return what a model file holds of the schema."""
        return {
            "features": list(self.names),
            "categories": {column: v.by_code.copy() for column, v in self.categories.items()},
            "classes": list(self.classes),
            "overflowed": list(self.overflowed),
        }

    def restore(self, saved: dict[str, Any]) -> None:
        """Take the contents that `to_saved` gave. A `ValueError` says that they are damaged."""
        if self.closed and list(self.classes) != saved["classes"]:
            raise ValueError("its classes are not those of class_order")
        self.names = Vocabulary(saved["features"])
        self.classes = Meanings(saved["classes"])
        self.categories = {column: Meanings(v) for column, v in saved["categories"].items()}
        self.overflowed = saved["overflowed"]
        self._prepare()
        limits = [("features", self.names, MAX_FEATURES), ("classes", self.classes, MAX_CLASSES)]
        limits += [("categories", values, MAX_CATEGORIES) for values in self.categories.values()]
        for what, values, most in limits:
            if not len(values) == len(values.by_code) <= most:
                raise ValueError(f"its {what} are repeated, or are too many")
        check_range("categories", list(self.categories), len(self.names))

    def sizes(self) -> Sizes:
        """Return how much the schema holds now, for `truncate` and `warnings_since`."""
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
        self._prepare()

    def take_as_codes(self, names: Collection[FeatureName], target: FeatureName) -> None:
        """Match these columns only as they are written. The `target` may be among them."""
        self.coded, self.has_coded_classes = frozenset(names), target in names
        self._mark_exact()

    def check_names(self, names: Collection[FeatureName]) -> None:
        """Refuse a table that has none of the features."""
        if self.names and not any(name in self.names for name in names):
            raise InputError(no_feature_among(self.names, names))

    def renamed(self, x: Row, others: Collection[FeatureName] = ()) -> Row:
        """Return a row with its names spelled as the features are, or as `others` are.

        A sparse row is left as it is, since its names are data, such as the words of a text.
        """
        if not isinstance(x, Mapping) or 2 * len(x) < len(self.names):
            return x
        is_plain = x.keys() <= self.names.keys() or (not others and self.names.keys() <= x.keys())
        return x if is_plain else renamed(x, [*self.names, *others])

    def is_categorical(self, count: int, width: int | None = None) -> Flags:
        """Return a flag for each of the first `count` features, and False for spare columns."""
        flags = np.zeros(width or count, np.bool_)
        flags[[column for column in self.categories if column < count]] = True
        return flags

    def columns_by_name(self, count: int, width: int | None = None) -> Ints:
        """Return the first `count` columns in the order in which they win ties, then spare ones."""
        order = np.array(self._by_name, np.int64)
        return np.append(order[order < count], np.arange(count, width or count))

    def numeric_names(self) -> tuple[FeatureName, ...]:
        """Return the names of the features that are not categorical."""
        return tuple([name for name, column in self.names.items() if column not in self.categories])

    def encode_known(self, x: Row) -> Doubles | None:
        """Encode a row, unless it brings a new feature or category."""
        row = self.encode(x)
        pooled = [column for column in self.categories if row[column] >= POOLED]
        has_unseen = any(name not in self.names and not is_blank(x[name]) for name in x)
        known = all(column in self.overflowed for column in pooled) and not has_unseen
        if known and self.overflow is not None:
            known = all(row[column] in self.overflow for column in pooled)
        return row if known else None

    def encode(self, x: Row) -> Doubles:
        """Encode any row. Features that were never taught are ignored."""
        row = array("d", [math.nan]) * room_for(len(self.names))
        for name, value in _cells(x):
            if (column := self.names.get(name)) is not None:
                row[column] = self.encode_value(column, value)
        return row

    def encode_value(self, column: int, value: Any) -> float:
        """Encode one feature's value, refusing text that is no number if the feature is numeric."""
        vocabulary = self.categories.get(column)
        if vocabulary is None and type(value) in (float, int) and -1e308 < value < 1e308:
            return float(value)
        if vocabulary is not None and type(value) is str and value in vocabulary:
            return vocabulary[value]
        what = f"feature {self.names.by_code[column]!r}"
        if vocabulary is None:
            return quantity(value, what)
        if (value := as_builtin(value, what)) in vocabulary:
            return vocabulary[value]
        if is_blank(value):
            return math.nan
        self.check_category(column, value)
        lookalike = vocabulary.warning_of_lookalike(value, len(vocabulary))
        if warning := self._first_warning(what, lookalike):
            warn(warning)
        return self.code_of(column, value)

    def check_category(self, column: int, value: object) -> None:
        """Refuse a value that is not known, if it cannot be a new category of its feature."""
        known, name = self.categories[column], self.names.by_code[column]
        known.check_unknown(value, f"feature {name!r}")
        if type(value) not in (int, float) or not known:
            return
        if is_range(first := known.by_code[0]):
            raise InputError(
                f"feature {name!r} was learned as ranges such as {first}, "
                f"but got the number {value}; pass the row through the same Discretizer"
            )
        if not known.exact and all(map(is_gap, known)):
            raise InputError(
                f"feature {name!r} got the number {value}, but holds categories, since its first "
                f"value was the text {first!r}; learn the rows anew with None for a gap"
            )

    def code_of(self, column: int, category: object) -> float:
        """Return the code of a category, without the checks and warnings of `encode_value`."""
        vocabulary = self.categories[column]
        if category in vocabulary:
            return vocabulary[category]
        is_full = len(vocabulary) == MAX_CATEGORIES
        return POOLED if self.overflow is None or not is_full else self.overflow.code_of(category)

    def category(self, column: int, code: float) -> Any:
        """Return the category that has a code."""
        if self.overflow is not None and code > POOLED:
            return self.overflow[code]
        return self.categories[column].by_code[int(code)]

    def renumbered(self, column: int, codes: Floats) -> tuple[Floats, list[Any]]:
        """Return codes as positions in a list of categories. A pooled one is past its end."""
        known = self.categories[column].by_code
        is_hashed = codes > POOLED
        hashes, ranks = np.unique(codes[is_hashed], return_inverse=True)
        positions = np.where(codes == POOLED, len(known) + len(hashes), codes)
        positions[is_hashed] = len(known) + ranks
        return positions, [*known, *(self.category(column, code) for code in hashes.tolist())]

    def admit(self, x: Row, y: Label, new: dict[FeatureName, bool]) -> tuple[Doubles, int]:
        """Encode a row to be learned, taking in its `new_features`. A refusal changes nothing."""
        self.check_room(len(new), [y])
        row, n_known = self.encode(x), len(self.names)
        self.add_features({name: new[name] for name in sorted(new, key=name_key)})
        self.note_ranges({name: x[name] for name in new})
        pooled = [c for c in self.categories if c >= n_known or row[c] >= POOLED]
        for column in pooled:
            self.add_category(column, x[self.names.by_code[column]])
        return self.encode(x) if new or pooled else row, self.classes.add(as_builtin(y, "a label"))

    def new_features(self, x: Row) -> dict[FeatureName, bool]:
        """Return whether each feature that the row brings is categorical."""
        return {
            name: self.starts_categorical(name, value)
            for name, value in _cells(x)
            if name not in self.names and not is_blank(value)
        }

    def starts_categorical(self, name: FeatureName, first_value: object) -> bool:
        """Tell whether a new feature with this first value is categorical."""
        value = as_builtin(first_value, f"feature {name!r}")
        is_ordered = self.keeps_order and is_range(value)
        return name in self.nominal or (isinstance(value, str | bool) and not is_ordered)

    def note_ranges(self, first_values: Row) -> None:
        """Note which of some new features are ranges that count as numbers."""
        if self.keeps_order:
            self.ranged |= {name for name, value in first_values.items() if is_range(value)}

    def check_room(self, new_features: int, labels: Iterable[Label]) -> None:
        """Refuse new features and labels that the schema could not take in."""
        if len(self.names) + new_features > MAX_FEATURES:
            raise InputError(f"more than {MAX_FEATURES:,} features")
        new_classes = []
        for label in labels:
            if is_missing(label) or (is_blank(label) and label not in self.classes):
                raise no_label()
            if as_builtin(label, "a label") not in self.classes:
                new_classes.append(label)
        if new_classes and self.closed:
            raise InputError(
                f"label {new_classes[0]!r} is not in class_order: {listing(self.classes)}"
            )
        check_class_count(len(self.classes) + len(new_classes))

    def add_features(self, categorical: dict[FeatureName, bool]) -> None:
        """Give new features their columns, given whether each is categorical."""
        for name, is_categorical in categorical.items():
            column = self.names.add(name.item() if isinstance(name, np.generic) else name)
            bisect.insort(self._by_name, column, key=self._name_key)
            if is_categorical:
                self.categories[column] = Meanings(exact=self._is_exact(name))
        if categorical:
            self._lay_out()

    def add_category(self, column: int, value: object) -> None:
        """Take in a category, or note that its feature has more than a vocabulary holds."""
        vocabulary, category = self.categories[column], as_builtin(value, "a category")
        self.check_category(column, category)
        if isinstance(value, float) and value % 1 > 0 and _are_words(vocabulary):
            raise InputError(
                f"feature {self.names.by_code[column]!r} got the number {value} among text such as "
                f"{vocabulary.by_code[0]!r}; give None for a gap, or name it in nominal_attributes"
            )
        if len(vocabulary) < MAX_CATEGORIES:
            code = vocabulary.add(category)
            if type(value) is Range and code == len(vocabulary) - 1:
                vocabulary[value] = vocabulary.pop(value)  # Its own object is much sooner found.
        elif value not in vocabulary:
            if self.overflow is not None:
                self.overflow.add(category)
            if column not in self.overflowed:
                self.overflowed.append(column)

    def warnings_since(self, sizes: Sizes) -> list[str]:
        """Return what is doubtful about the categories and classes that have been added."""
        warnings = [self._warning_since("the target", self.classes, sizes.classes)]
        for column, known in self.categories.items():
            if len(known) > (n_before := sizes.categories.get(column, 0)):
                what = f"feature {self.names.by_code[column]!r}"
                warnings.append(self._warning_since(what, known, n_before))
                if self.names.by_code[column] not in self.nominal:
                    warnings.append(self._first_warning(what, warning_of_numbers(known, n_before)))
        if self.overflow is None:
            fate = "the rest are pooled, and no rule tests them"
        else:
            fate = "only common ones get points, so drop it if it is an id"
        warnings += [
            f"feature {self.names.by_code[column]!r} has more than {MAX_CATEGORIES:,} "
            f"categories; {fate}"
            for column in self.overflowed[sizes.overflowed :]
        ]
        return [warning for warning in warnings if warning]

    def _warning_since(self, what: str, known: Meanings, n_before: int) -> str | None:
        new = known.by_code[n_before:]
        warnings = (known.warning_of_lookalike(value, n_before) for value in new)
        return self._first_warning(what, next(filter(None, warnings), None))

    def _first_warning(self, what: str, warning: str | None) -> str | None:
        """Return a warning only if it is a feature's first: a stream would repeat it forever."""
        if warning is None or what in self._warned:
            return None
        self._warned.add(what)
        return f"{what} {warning}"

    def _is_exact(self, name: FeatureName) -> bool:
        return name in self.nominal or name in self.coded

    def _mark_exact(self) -> None:
        self.classes.exact = self.has_coded_classes
        for name, column in self.names.items():
            if column in self.categories:
                self.categories[column].exact = self._is_exact(name)

    def _name_key(self, column: int) -> tuple[str, str]:
        return name_key(self.names.by_code[column])

    def _prepare(self) -> None:
        """Make the attributes that are neither saved nor pickled."""
        self._warned: set[str] = set()
        self._by_name = sorted(range(len(self.names.by_code)), key=self._name_key)
        self._mark_exact()
        self._lay_out()

    def _lay_out(self) -> None:
        self.layout: Layout = bytearray(8 * room_for(len(self.names))), self.names, self.categories


def _cells(x: Row) -> Iterable[tuple[FeatureName, object]]:
    if not isinstance(x, Mapping):
        raise InputError(f"a row must be a dict of features, not {type(x).__name__}")
    return ((name, value) for name, value in x.items() if not is_missing(value))


def _are_words(known: Meanings) -> bool:
    """Tell whether categories are words and no codes, so that a fraction cannot be one more."""
    return bool(known) and not known.exact and all(type(meaning(v)) is str for v in known)
