"""MOA's classifiers and regressors behind River's interface."""

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from river import base

from streamrules import arguments
from streamrules.data.block import Block, Categorical
from streamrules.data.meaning import is_blank, meaning, quantity
from streamrules.data.schema import check_class_count
from streamrules.data.values import FeatureName, Label, Row
from streamrules.data.vocabulary import Meanings
from streamrules.errors import InputError
from streamrules.jit.arrays import Floats
from streamrules.pickling import picklable
from streamrules.streams.targets import REGRESSION, to_learn
from streamrules.wrappers.moa import java
from streamrules.wrappers.moa.detectors import MOADetector, Relay

_INSTANCES = "com.yahoo.labs.samoa.instances."


class _Header:
    """MOA's description of a stream: its features, categories and classes, as met so far."""

    def __init__(self, numeric_target: bool) -> None:
        self.features: dict[FeatureName, Meanings | None] = {}  # None is for a number.
        self.classes = Meanings()
        self._numeric_target = numeric_target
        self._in_java: Any = None

    def survey(
        self, blocks: Iterable[Block], target: FeatureName, declared: Mapping[Any, Sequence[str]]
    ) -> None:
        """Take in a whole stream's values, in the order of its ARFF header, declared or written."""
        values_by_name: dict[FeatureName, dict[Any, None]] = {}
        labels: dict[Label, None] = {}
        for block in blocks:
            for name, column in block.columns.items():
                if isinstance(column, Categorical):
                    values_by_name.setdefault(name, {}).update(dict.fromkeys(column.values))
                elif not np.isnan(column).all():
                    values_by_name.setdefault(name, {})[0.0] = None
            if not self._numeric_target:
                labels.update(dict.fromkeys(block.labels.values))
                check_class_count(len(labels))
        for name, values in values_by_name.items():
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
                self.features[name] = None if is_number else Meanings()
                self._in_java = None
            if (categories := self.features[name]) is not None:
                self._add(categories, value)
        if y is not None and not self._numeric_target:
            self._add(self.classes, y)
            check_class_count(len(self.classes))

    def _add(self, values: Meanings, value: object) -> None:
        if value not in values:
            values.add(value)
            self._in_java = None

    def in_java(self) -> Any:
        """Return MOA's `InstancesHeader`, which is the same object until something is added."""
        if self._in_java is None:
            target = None if self._numeric_target else self.classes
            columns = [*self.features.items(), ("y", target)]
            attributes = [_attribute(name, values) for name, values in columns]
            table = java.named(_INSTANCES + "Instances")("stream", _java_list(attributes), 0)
            table.setClassIndex(len(self.features))
            self._in_java = java.named(_INSTANCES + "InstancesHeader")(table)
        return self._in_java

    def instance(self, x: Row, target: float, weight: float = 1.0) -> Any:
        """Return a row as MOA's `Instance`. An unknown category is missing."""
        cells = [_cell(name, x.get(name), values) for name, values in self.features.items()]
        doubles = java.jpype().JDouble[:](np.array([*cells, target]))
        row = java.named(_INSTANCES + "DenseInstance")(weight, doubles)
        row.setDataset(self.in_java())
        return row


def _cell(name: FeatureName, value: object, categories: Meanings | None) -> float:
    if categories is not None:
        return float(categories.get(value, math.nan))
    if type(value) is float:
        return value
    return math.nan if is_blank(value) else quantity(value, f"feature {name!r}")


def _in_order(seen: Iterable[Any], declared: Sequence[str]) -> list[Any]:
    """Put the declared values first, spelled as they were seen, and the rest in order of text."""
    rest = {meaning(value): value for value in sorted(seen, key=str)}
    first = [rest.pop(meaning(value), value) for value in declared]
    return [*first, *rest.values()]


def _attribute(name: FeatureName, values: Meanings | None) -> Any:
    kind = java.named(_INSTANCES + "Attribute")
    return kind(str(name)) if values is None else kind(str(name), _java_list(map(str, values)))


def _java_list(items: Iterable[object]) -> Any:
    return java.named("java.util.ArrayList")(list(items))


@picklable
class _FromMOA(base.Estimator):
    """What MOA's classifiers and regressors share: a learner in Java, and its stream's header."""

    def __init__(self, command: str, *, seed: int | None = None) -> None:
        if not isinstance(command, str):
            raise InputError(f"command must be text like 'trees.HoeffdingTree', not {command!r}")
        self.command = command
        self.seed = arguments.optional_whole("seed", seed)
        numeric = isinstance(self, base.Regressor)
        if not _suits(command, numeric):
            raise InputError(f"MOA's {command} is not a {'regressor' if numeric else 'classifier'}")
        self._model = java.new_learner(command, self.seed)
        self._header = _Header(numeric)
        self._context: Any = None
        self._has_learned = False
        self._detector = Relay() if hasattr(self._model, "isChangeDetected") else None

    def expect_stream(self, blocks: Iterable[Block], source: object) -> None:
        """Read a stream's features, categories and classes ahead, as MOA has them from a header."""
        if not self._has_learned:
            declared = getattr(source, "declared_values", {})
            self._header.survey(blocks, getattr(source, "target", None), declared)

    @property
    def n_nodes(self) -> int | None:
        """The number of nodes in its trees, or of its rules, if MOA counts them."""
        return java.count_parts(self._model) if self._has_learned else None

    @property
    def n_bytes(self) -> int | None:
        """The size of the model when Java serialises it."""
        return java.count_bytes(self._model)

    def _learn(self, x: Row, target: float, weight: float) -> None:
        row = self._header.instance(x, target, arguments.number("w", weight, 0))
        self._call(self._model.trainOnInstance, row)
        self._has_learned = True
        if self._detector:
            self._detector.update(self._model.isChangeDetected())

    def _votes(self, x: Row) -> Floats:
        # MOA's tasks leave the true label in the row. Some learners read it, so it cannot be NaN.
        votes = self._call(self._model.getVotesForInstance, self._header.instance(x, 0.0))
        return np.array(() if votes is None else votes, np.float64)

    def _call(self, method: Any, row: Any) -> Any:
        try:
            if (header := self._header.in_java()) is not self._context:
                self._model.setModelContext(header)
                self._context = header
            return method(row)
        except java.jpype().JException as error:
            raise java.failure(self.command, error) from None

    def __getstate__(self) -> dict[str, Any]:
        if self._has_learned:
            raise InputError("a MOA learner cannot be copied or pickled once it has learned")
        return {"command": self.command, "seed": self.seed}

    def __setstate__(self, arguments: dict[str, Any]) -> None:
        _FromMOA.__init__(self, **arguments)

    def __str__(self) -> str:
        return f"moa:{self.command}"


class MOAClassifier(_FromMOA, base.Classifier):
    """Any of MOA's classifiers, named as on MOA's command line. It needs the extra `moa`, and Java.

    References
    ----------
    Bifet, Holmes, Kirkby and Pfahringer, "MOA: Massive Online Analysis", 2010.

    Examples
    --------
    >>> model = MOAClassifier("trees.HoeffdingTree -g 50")  # doctest: +SKIP
    >>> model.learn_one({"age": 70}, "retired")  # doctest: +SKIP
    >>> model.predict_one({"age": 72})  # doctest: +SKIP
    'retired'
    """

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: Row, y: Label, w: float = 1.0) -> None:
        self._header.admit(x, y)
        self._learn(x, self._header.classes[y], w)

    def predict_proba_one(self, x: Row, **kwargs: Any) -> dict[Label, float]:
        """Return MOA's votes as shares. With no votes the first class leads, as it does in MOA."""
        if not (classes := self._header.classes):
            return {}
        given = self._votes(x)[: len(classes)]
        votes = np.zeros(len(classes))
        if not np.isnan(given[:1]).any():  # In MOA, no vote outweighs a first one that is NaN.
            given = np.nan_to_num(given)
            votes[: len(given)] = given - given.min(initial=0.0)
        votes = votes / votes.max() if votes.any() else votes + 1
        return dict(zip(classes, (votes / votes.sum()).tolist(), strict=True))


class MOARegressor(_FromMOA, base.Regressor):
    """Any of MOA's regressors, named as on MOA's command line. It needs the extra `moa`, and Java.

    References
    ----------
    Bifet, Holmes, Kirkby and Pfahringer, "MOA: Massive Online Analysis", 2010.

    Examples
    --------
    >>> model = MOARegressor("rules.functions.TargetMean")  # doctest: +SKIP
    >>> model.learn_one({"age": 70}, 2.5)  # doctest: +SKIP
    >>> model.predict_one({"age": 72})  # doctest: +SKIP
    2.5
    """

    def learn_one(self, x: Row, y: float, w: float = 1.0) -> None:
        target = to_learn(y)
        self._header.admit(x)
        self._learn(x, target, w)

    def predict_one(self, x: Row, **kwargs: Any) -> float:
        """Return the predicted number for a row, or 0 if MOA has none."""
        votes = self._votes(x) if self._header.features else np.empty(0)
        return float(votes[0]) if len(votes) else 0.0


def learner(
    command: str, *, seed: int | None = None, task: str | None = None, **options: Any
) -> _FromMOA | MOADetector:
    """Make the learner, or the detector, of a spec. `task` decides for one that can do both."""
    for name, value in options.items():
        if value is not False:
            command += f" -{name}" if value is True else f" -{name} ({value})"
    if java.detector_class(command):
        return MOADetector(command)
    numeric = _suits(command, numeric=True) and (
        task == REGRESSION or not _suits(command, numeric=False)
    )
    return (MOARegressor if numeric else MOAClassifier)(command, seed=seed)


def _suits(command: str, numeric: bool) -> bool:
    """Tell whether a command's learner can predict numbers, or if not `numeric`, classes."""
    kind = java.class_of(command)
    if issubclass(kind, java.named("moa.classifiers.Regressor")):
        return numeric or issubclass(kind, java.named("moa.classifiers.MultiClassClassifier"))
    return not numeric
