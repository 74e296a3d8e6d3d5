"""The class or function behind a name."""

import difflib
import functools
import pkgutil
from collections.abc import Callable
from typing import Any

from streamrules.errors import InputError, unknown
from streamrules.plugins import of_river, own_modules
from streamrules.plugins.specs import MOA, PARTS, RIVER, Kind, registered

ELSEWHERE = {
    "learner": "River's learners are named like river:tree.HoeffdingTreeClassifier, MOA's like "
    "moa:trees.HoeffdingTree, and your own like module:Class",
    "generator": "River's data sets are named like river:Phishing, and your own like module:Class",
    "evaluator": "your own evaluator is named like module:function",
}
"""How to name what is not installed as a plugin."""


def find(kind: Kind, name: str) -> Callable[..., Any]:
    """Return the class or function with this name."""
    plugin: Callable[..., Any]
    if name in registered(kind):
        plugin = registered(kind)[name].load()
    elif name in PARTS and kind == "learner":
        plugin = pkgutil.resolve_name(PARTS[name])
    elif name.startswith(RIVER) and kind != "evaluator":
        plugin = of_river.find(kind, name.removeprefix(RIVER))
    elif name.startswith(MOA) and kind == "learner":
        factory = pkgutil.resolve_name("streamrules.wrappers.moa.estimators:learner")
        plugin = functools.partial(factory, name.removeprefix(MOA))
    elif ":" in name and not name.startswith((RIVER, MOA)):
        plugin = own_modules.find(name)
    else:
        raise InputError(f"{unknown(kind, name, registered(kind))} ({elsewhere(kind, name)})")
    return plugin


def elsewhere(kind: Kind, name: str) -> str:
    """Say where else to look for a name, with any close match among River's."""
    if kind == "evaluator":
        return ELSEWHERE[kind]
    close = []
    if not difflib.get_close_matches(name, registered(kind), cutoff=0.7):
        close = of_river.close_to(kind, name)
    match = f"River has {RIVER}{close[0]}; " if close else ""
    return f"{match}{ELSEWHERE[kind]}; `streamrules list river` has River's"
