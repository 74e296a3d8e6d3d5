"""Handing one seed to every argument that takes one, at any depth.

`seeded` does so in a spec, and `reseeded` in an object that is already built. In both, whatever has
a method `for_seed(seed)`, such as a shuffled table, makes its own copy.
"""

import inspect
import random
from collections.abc import Mapping
from typing import Any

import numpy as np
from river.base import Base
from river.datasets.base import Dataset

from streamrules.errors import InputError
from streamrules.plugins import Factory, Kind, Spec, call, find

THE_SEED = "$seed"
"""Stands for the seed in an argument whose name does not show that it takes one."""
_SPACING = 1_000_003  # Or two generators of one plugin would draw the same numbers.


def seeds_for(factory: Factory, seed: int) -> dict[str, object]:
    """Return a value for each argument of a class or function that takes a seed."""
    parameters = filter(_takes_seed, inspect.signature(factory).parameters.values())
    return {p.name: _as_annotated(p, seed + i * _SPACING) for i, p in enumerate(parameters)}


def _takes_seed(parameter: inspect.Parameter) -> bool:
    name = parameter.name.lower()
    has_the_word = any(word.endswith("seed") for word in name.split("_"))
    is_named = has_the_word or name in ("random_state", "rng")
    return is_named and not isinstance(parameter.default, bool | str | float)


def _as_annotated(parameter: inspect.Parameter, seed: int) -> object:
    """Make a generator of random numbers, if the annotation asks for one and allows no number."""
    makers: dict[str, Factory] = {
        "int": int,
        "Generator": np.random.default_rng,
        "RandomState": np.random.RandomState,
        "Random": random.Random,
    }
    annotation = str(parameter.annotation)
    return next((make(seed) for name, make in makers.items() if name in annotation), seed)


def is_the_seed(argument: object) -> bool:
    """Tell whether an argument, which may be an array, is the text `$seed`."""
    return isinstance(argument, str) and argument == THE_SEED


def seeded(kind: Kind, part: Any, seed: int) -> Any:
    """Fill in each seed that a spec leaves out, such as `seed_model`, at any depth."""
    if isinstance(part, Spec):
        given = {key: seeded(kind, argument, seed) for key, argument in part.arguments.items()}
        return Spec(part.name, seeds_for(find(kind, part.name), seed) | given)
    if isinstance(part, list):
        return [seeded(kind, element, seed + i * _SPACING) for i, element in enumerate(part)]
    if hasattr(type(part), "for_seed"):
        return part.for_seed(seed)
    return seed if is_the_seed(part) else part


def reseeded(part: Any, seed: int, defaults_too: bool = False) -> Any:
    """Rebuild an object with a seed wherever it, or a part of it, has none; or return it as it is.

    With `defaults_too`, a seed that equals its default counts as none.
    """
    if hasattr(type(part), "for_seed"):
        return part.for_seed(seed)
    if isinstance(part, list | tuple):
        return _each_reseeded(part, seed, defaults_too)
    if inspect.isclass(part) or not (is_learner_or_stream(part) or hasattr(part, "seed")):
        return part
    arguments, parameters = arguments_of(part) or {}, inspect.signature(type(part)).parameters
    changes = {}
    for name, new_seed in seeds_for(type(part), seed).items():
        is_default = defaults_too and arguments.get(name) == parameters[name].default
        if name in arguments and (arguments[name] is None or is_default):
            changes[name] = new_seed
    for name, argument in arguments.items():
        if (changed := reseeded(argument, seed, defaults_too)) is not argument:
            changes[name] = changed
    return rebuilt(part, changes) if changes else part


def _each_reseeded(parts: list[Any] | tuple[Any, ...], seed: int, defaults_too: bool) -> object:
    if parts and isinstance(parts[0], dict):  # It is a row.
        return parts
    copies: dict[int, object] = {}  # A concept that is listed twice must stay one object, to recur.
    for place, part in enumerate(parts):
        if id(part) not in copies:
            copies[id(part)] = reseeded(part, seed + place * _SPACING, defaults_too)
    changed = any(copies[id(part)] is not part for part in parts)
    return type(parts)(copies[id(part)] for part in parts) if changed else parts


def is_learner_or_stream(part: object) -> bool:
    """Tell whether an object is a stream, a learner, or a part of one such as a drift detector."""
    return isinstance(part, Base | Dataset) or hasattr(part, "learn_one")


def arguments_of(part: object) -> dict[str, Any] | None:
    """Return the arguments that an object was made with, if it keeps each under its name."""
    arguments: dict[str, Any] = {}
    for name, parameter in inspect.signature(type(part)).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            arguments.update(getattr(part, name, {}))
        elif not hasattr(part, name):
            return None
        else:
            argument = getattr(part, name)
            is_steps = parameter.kind is parameter.VAR_POSITIONAL and isinstance(argument, dict)
            arguments[name] = list(argument.items()) if is_steps else argument
    return arguments | getattr(part, "_given", {})  # As in `generators.base.Derived`.


def without_defaults(factory: Factory, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out the arguments that have their default values."""
    defaults = {name: p.default for name, p in inspect.signature(factory).parameters.items()}
    return {
        key: given for key, given in arguments.items() if repr(given) != repr(defaults.get(key))
    }


def rebuilt(part: object, changes: Mapping[str, Any]) -> Any:
    """Make an object anew, with some of its arguments changed."""
    if (arguments := arguments_of(part)) is None:
        name = type(part).__name__
        raise InputError(f"a {name} does not keep its arguments; give the class {name} instead")
    return call(type(part), {**arguments, **changes})
