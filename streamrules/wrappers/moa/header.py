"""MOA's description of a stream, and rows in its terms."""

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from streamrules.data.block import Block, Categorical
from streamrules.data.meaning import is_blank, meaning, quantity
from streamrules.data.schema import check_class_count
from streamrules.data.values import FeatureName, Label, Row
from streamrules.data.vocabulary import Meanings
from streamrules.wrappers.moa import java

_INSTANCES = "com.yahoo.labs.samoa.instances."


class Header:
    """The features, their categories and the classes. It grows with what is learned."""

    def __init__(self, numeric_target: bool) -> None:
        self.features: dict[FeatureName, Meanings | None] = {}  # None is for a number.
        self.classes = Meanings()
        self._numeric_target = numeric_target
        self._in_java: Any = None

    def survey(
        self, blocks: Iterable[Block], target: FeatureName, declared: Mapping[Any, Sequence[str]]
    ) -> None:
        """Take in a whole stream's values, in the order of its ARFF header, declared or written."""
        found: dict[FeatureName, dict[Any, None]] = {}
        labels: dict[Label, None] = {}
        for block in blocks:
            for name, column in block.columns.items():
                if isinstance(column, Categorical):
                    found.setdefault(name, {}).update(dict.fromkeys(column.values))
                elif not np.isnan(column).all():
                    found.setdefault(name, {})[0.0] = None
            if not self._numeric_target:
                labels.update(dict.fromkeys(block.labels.values))
                check_class_count(len(labels))
        for name, values in found.items():
            for value in _in_order(values, declared.get(name, ())):
                self.admit({name: value})
        for label in _in_order(labels, declared.get(target, ())):
            self.admit({}, label)

    def admit(self, x: Row, y: Label = None) -> None:
        """Add whatever is new in a row."""
        for name, value in x.items():
            if is_blank(value):
                continue
            if name not in self.features:
                is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
                self.features[name], self._in_java = None if is_number else Meanings(), None
            if (categories := self.features[name]) is not None:
                self._add(categories, value)
        if y is not None and not self._numeric_target:
            self._add(self.classes, y)
            check_class_count(len(self.classes))

    def _add(self, values: Meanings, value: Any) -> None:
        if value not in values:
            values.add(value)
            self._in_java = None

    def in_java(self) -> Any:
        """Return MOA's `InstancesHeader`, which is the same object until something is added."""
        if self._in_java is None:
            target = None if self._numeric_target else self.classes
            attributes = [_attribute(*each) for each in (*self.features.items(), ("y", target))]
            table = java.named(_INSTANCES + "Instances")("stream", _listed(attributes), 0)
            table.setClassIndex(len(self.features))
            self._in_java = java.named(_INSTANCES + "InstancesHeader")(table)
        return self._in_java

    def instance(self, x: Row, target: float, weight: float = 1.0) -> Any:
        """Return a row as MOA's `Instance`. An unknown category is missing."""
        cells = [_cell(name, x.get(name), own) for name, own in self.features.items()]
        values = java.jpype().JDouble[:](np.array([*cells, target]))
        row = java.named(_INSTANCES + "DenseInstance")(weight, values)
        row.setDataset(self.in_java())
        return row


def _cell(name: FeatureName, value: Any, categories: Meanings | None) -> float:
    if categories is not None:
        return float(categories.get(value, math.nan))
    if type(value) is float:
        return value
    return math.nan if is_blank(value) else quantity(value, f"feature {name!r}")


def _in_order(seen: Iterable[Any], declared: Sequence[str]) -> list[Any]:
    own = {meaning(value): value for value in sorted(seen, key=str)}
    return [*(own.pop(meaning(value), value) for value in declared), *own.values()]


def _attribute(name: FeatureName, values: Meanings | None) -> Any:
    kind = java.named(_INSTANCES + "Attribute")
    return kind(str(name)) if values is None else kind(str(name), _listed(map(str, values)))


def _listed(items: Iterable[Any]) -> Any:
    return java.named("java.util.ArrayList")(list(items))
