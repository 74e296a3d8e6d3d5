"""Opening the pickles of releases 1 to 3, which name each class by the module that it was in.

`old_module` stands in for such a module if it is gone, and `upgraded` repairs an object's
attributes. A module that is still there must keep the classes that old pickles look for in it.
"""

import functools
import inspect
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from streamrules import pickling
from streamrules.migrations import studies

OLD_MODULES = {
    "evaluators": "comparison measures ranks regression result setting",
    "evaluators.scoring": "detection recovery two_class",
    "evaluators.validation": "summary",
    "streamrules": "core recipe values",
    "streamrules.core": "backlog block logs modelfile ordinal scales schema stream vocabulary",
    "streamrules.core.logs": "events",
    "streamrules.core.ordinal": "scales",
    "streamrules.learners.idra": "table",
    "streamrules.learners.scorecard": "state",
    "streamrules.learners.vfdr": "state",
    "streamrules.recipe": "history recipe",
    "streamrules.recipe.history": "state",
    "streamrules.rules": "conditions costs ensemble explanation outcomes",
    "streamrules.sklearn": "classifier regressor",
    "streamrules.values": "times",
    "streamrules.wrappers": "batch binned",
    "streamrules.wrappers.moa": "learners",
}
"""The modules that pickles name and that are gone, by package."""
_RENAMED = {"Coded": "Categorical", "Events": "Stamps", "_Design": "BinnedDesign"}
_ARRAYS = {
    "idra.table.Table": (
        "clock class_counts columns edges seen keys counts rules masks mask_users buffer"
    ),
    "vfdr.state.State": "clock categorical by_name rules",
    "vfdr.state.Rules": "info tests counts inherited n_values values tallies moments",
    "scorecard.state.State": "card bins",
    "scorecard.state.Card": "clock ranked terms filters recent",
    "scorecard.state.Terms": "info tests",
    "scorecard.state.Filters": "info weights covariance",
    "scorecard.state.Recent": "rows labels weights logits moments covered",
    "scorecard.state.Bins": "features by_name cuts codes",
}
"""The fields of each bundle of arrays that release 1 pickled. Each opens as a plain dict."""
_Attributes = dict[str, Any]


class _OldModuleLoader:
    """Fills a stand-in module with a look-up of today's classes."""

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = functools.partial(_member, module.__name__)


def old_module(name: str) -> ModuleSpec | None:
    """Return how to import a stand-in for a module that is gone, or None for any other name."""
    package, _, last = name.rpartition(".")
    if last not in OLD_MODULES.get(package, "").split():
        return None
    return ModuleSpec(name, _OldModuleLoader(), is_package=name in OLD_MODULES)  # type: ignore[arg-type]


def _member(module: str, name: str) -> Any:
    if fields := _ARRAYS.get(f"{module.removeprefix('streamrules.learners.')}.{name}"):
        return lambda *arrays: dict(zip(fields.split(), arrays, strict=True))
    if name == "unpickle":
        return pickling.unpickle
    if name == "_remade":  # One of MOA's learners.
        return lambda kind, command, seed: kind(command, seed=seed)
    try:
        return pickling.class_named(_RENAMED.get(name, name))
    except KeyError:
        raise AttributeError(f"module {module!r} has no attribute {name!r}") from None


def upgraded(item: Any, state: Any) -> Any:
    """Return today's attributes for an object that is being unpickled, given its old ones.

    A new pickle of a user's subclass may come here too, so a repair leaves new attributes alone.
    """
    for kind in type(item).__mro__ if isinstance(state, dict) else ():
        is_built_in = kind.__module__.startswith(("streamrules.", "evaluators.", "generators."))
        if is_built_in and (repair := _REPAIRS.get(kind.__name__)):
            state = repair(item, state)
    return state


def _adding(**defaults: Any) -> Callable[[Any, _Attributes], _Attributes]:
    return lambda _item, state: defaults | state


def _block(_item: Any, state: _Attributes) -> _Attributes:
    return {"stamps" if name == "events" else name: value for name, value in state.items()}


def _counts(_item: Any, state: _Attributes) -> _Attributes:
    """Add the weight of the answered rows. Release 1 averaged its log loss over all the rows."""
    parts = ("sums", "lines")
    return state | {part: {"answered": state[part]["weight"], **state[part]} for part in parts}


def _schema(_item: Any, state: _Attributes) -> _Attributes:
    """Release 1 told categories and classes apart by their spelling, and not by their meaning."""
    meanings = pickling.class_named("Meanings")
    categories = {column: meanings(values) for column, values in state["categories"].items()}
    return state | {"classes": meanings(state["classes"]), "categories": categories}


def _learner(item: Any, state: _Attributes) -> _Attributes:
    """Release 1 pickled a learner's attributes, which are read here as a model of format 1."""
    from streamrules.migrations import models

    kind = item._built_in_class()
    names = inspect.signature(kind).parameters
    saved = {
        "arguments": {name: state[name] for name in names if name in state},
        "schema": state["_schema"].to_saved(),
        "met": [state["_n_features"], state["_n_classes"]],
        "state": state["_state"],
        "directions": state.get("_directions"),
    }
    return {**state, **vars(models.restored(kind, saved, 1))}


def _discretizer(item: Any, state: _Attributes) -> _Attributes:
    """Release 1 pickled a discretiser's attributes, which are read here as a model file's are."""
    arguments = {name: state[name] for name in ("bins", "binning", "warmup")}
    saved = {name: state[f"_{name}"] for name in ("rows", "held", "edges")}
    return {**state, **vars(item._built_in_class()._from_saved({"arguments": arguments, **saved}))}


def _table_stream(_item: Any, state: _Attributes) -> _Attributes:
    """Release 1 pickled a stream's attributes, of which its source and options say all."""
    if "_source" not in state:
        return state
    return {"source": state["_source"], "options": vars(state["_options"]), "assigned": {}}


_REPAIRS = {
    "Block": _block,
    "Bookings": _adding(guests=None),
    "CardEstimator": _adding(lines=None),
    "Counts": _counts,
    "Discretizer": _discretizer,
    "Evaluation": lambda _item, state: {"alarms": [], **state},
    "KernelLearner": _learner,
    "Schema": _schema,
    "Study": studies.upgraded_pickle,
    "TableStream": _table_stream,
}
"""The repair of each class's attributes, which its subclasses get too."""
