"""Pickles that name no inner module, so that any class can move without breaking them.

A pickle of ours names one function, `streamrules.unpickle`, and each class by its bare name.
`HOMES` says where that class lives today. Model files name their classes in the same way.
"""

import enum
import functools
from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeVar

from streamrules.errors import InputError

VERSION = 1
"""The layout of pickled attributes. Raise it when `migrations.pickles` gains a step for them."""
HOMES = {
    "evaluators": "Comparison Diff Folds Finding Ranks RegressionResult Result Study Validation",
    "evaluators.experiments.presentation": "Presentation",
    "evaluators.results": "Setting",
    "evaluators.scoring.measures": "Counts TwoClass",
    "evaluators.scoring.drifts": "Detection Span",
    "evaluators.validation.result": "Summary",
    "generators": "Bookings Discretized Drift Imbalance Mislabel Monotone Noisy SEA Shop",
    "river.compose": "Pipeline",
    "streamrules": """Answers BatchLearner Block Boosting BoostingRegressor CREA CostSensitive
        Discretizer Estimates IDRA MOAClassifier MOADetector MOARegressor OnePage OnePageRegressor
        Recipe RuleTableLearner Scorecard ScorecardRegressor VFDR Watched""",
    "streamrules.data.block": "Backlog Categorical Stamps",
    "streamrules.data.ranges": "Range Unplaced",
    "streamrules.data.schema": "Schema",
    "streamrules.data.times": "TimeScale",
    "streamrules.data.vocabulary": "Meanings Vocabulary",
    "streamrules.logs.events.tables": "EventTable",
    "streamrules.logs.history.state": "History",
    "streamrules.monotone": "EHSMC MID MonotoneKNN OLM OSDL",
    "streamrules.monotone.base": "Metric",
    "streamrules.monotone.boxes": "Boxes",
    "streamrules.monotone.mid": "Leaves",
    "streamrules.ordinal.scales": "Scale",
    "streamrules.readers.read": "TableStream",
    "streamrules.rules": """Axis Condition Costs Distribution EnsembleRules Explanation FirstHit
        Frequencies Gaussian MostConfident NaiveBayes Nearest Operator OrderedPoints Points
        Population Reason Rule RuleSet ScaledPoints Slope Spread SumOfPoints Total Vote""",
    "streamrules.rules.card.lines": "PrintedLine",
    "streamrules.sklearn": "CardClassifier CardRegressor",
    "streamrules.streams.stream": "_Head",
    "streamrules.wrappers.pipeline": "DirectPipeline",
    "streamrules.wrappers.design": "BinnedDesign",
}
_HOME_OF = {name: module for module, names in HOMES.items() for name in names.split()}
_STAMP = "streamrules pickle"
_Class = TypeVar("_Class", bound=type)
_Setter = Callable[[Any, Any], None]
_REPLACED_SETTERS: dict[type, _Setter | None] = {}


@functools.cache
def class_named(name: str) -> Any:
    """Return the class that a pickle or a model file calls by this name."""
    return getattr(import_module(_HOME_OF[name]), name)


def is_listed(kind: type) -> bool:
    """Tell whether a class is one of `HOMES`, as against a user's class of the same name."""
    return kind.__name__ in _HOME_OF and class_named(kind.__name__) is kind


def unpickle(name: str, *arguments: Any) -> Any:
    """Make an object of the class with this name. Pickles call this; programs have no need to.

    A class whose `__reduce__` passes more than `__new__` takes has a class method `_unpickle`.
    """
    if name not in _HOME_OF:
        raise InputError(f"this pickle holds a {name}, so it is from a newer streamrules")
    kind = class_named(name)
    if hasattr(kind, "_unpickle"):
        return kind._unpickle(*arguments)  # noqa: SLF001
    return kind.__new__(kind, *arguments)


unpickle.__module__ = "streamrules"


def check_version(what: str, version: int, newest: int) -> None:
    """Refuse a file or a pickle whose format is later than this release knows."""
    if version > newest:
        raise InputError(
            f"{what} has format version {version}, from a newer streamrules; "
            f"this one reads up to {newest}"
        )


def picklable(kind: _Class) -> _Class:
    """Make a class, and those of its subclasses that are in `HOMES`, pickle by their bare names.

    Their attributes are stamped with `VERSION`. Any with an earlier stamp, or with none, pass
    through `migrations.pickles` on their way in.
    """

    def __setstate__(item: Any, state: Any) -> None:
        version = 0
        if isinstance(state, dict) and _STAMP in state:
            version, state = state[_STAMP], state["state"]
        check_version("this pickle", version, VERSION)
        if version < VERSION:
            from streamrules.migrations import pickles

            state = pickles.upgraded(item, state)
        bases = type(item).__mro__
        setters = (_setter_of(base) for base in bases[bases.index(kind) :])
        next(filter(None, setters), _set_attributes)(item, state)

    _REPLACED_SETTERS[kind] = vars(kind).get("__setstate__")
    for name, method in {"__reduce_ex__": _reduced, "__setstate__": __setstate__}.items():
        setattr(kind, name, method)
    return kind


def _reduced(item: Any, protocol: int) -> tuple[Any, ...]:
    """Stand in for `__reduce_ex__`: name the class through `unpickle`, and stamp the attributes."""
    kind = type(item)
    if isinstance(item, enum.Enum):
        return unpickle, (kind.__name__, item.value)
    reduced: Any = object.__reduce_ex__(item, max(protocol, 2))
    make, arguments, *rest = reduced
    # A user's own `__setstate__` must get what their `__getstate__` gave.
    takes_stamp = is_listed(kind) or kind.__setstate__.__module__ == __name__
    if takes_stamp and rest and rest[0] is not None:
        rest[0] = {_STAMP: VERSION, "state": rest[0]}
    if make is unpickle or not is_listed(kind):
        return make, arguments, *rest
    if make is not kind:  # It is `copyreg.__newobj__`, which takes the class first.
        arguments = arguments[1:]
    return unpickle, (kind.__name__, *arguments), *rest


def _setter_of(kind: type) -> _Setter | None:
    """Return the `__setstate__` that a class itself defined, before `picklable` replaced it."""
    return _REPLACED_SETTERS.get(kind, vars(kind).get("__setstate__"))


def _set_attributes(item: object, state: Any) -> None:
    """Do what pickle does for a class without `__setstate__`."""
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    vars(item).update(attributes or {})
    for name, value in slots.items():
        setattr(item, name, value)
