"""Handing one seed to every argument that takes one."""

import inspect
import random
from collections.abc import Callable
from typing import Any

from streamrules.plugins.finding import Kind, find
from streamrules.plugins.specs import Spec

THE_SEED = "$seed"
"""Stands for the seed in an argument whose name does not show that it takes one."""
SPACING = 1_000_003  # Or two generators of one plugin would draw the same numbers.


def seeded(kind: Kind, spec: Spec, seed: int) -> Spec:
    """Give a plugin a seed for each argument that takes one, such as `seed_model`, and has none."""
    given = {key: _seeded_within(kind, value, seed) for key, value in spec.arguments.items()}
    return Spec(spec.name, {**seeds_for(find(kind, spec.name), seed), **given})


def seeds_for(factory: Callable[..., Any], seed: int) -> dict[str, Any]:
    """Return a value for each argument of a class or function that takes a seed."""
    parameters = filter(_takes_seed, inspect.signature(factory).parameters.values())
    return {own.name: _as_wanted(own, seed + i * SPACING) for i, own in enumerate(parameters)}


def without_defaults(factory: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
    defaults = {name: own.default for name, own in inspect.signature(factory).parameters.items()}
    return {name: own for name, own in arguments.items() if repr(own) != repr(defaults.get(name))}


def is_the_seed(value: Any) -> bool:
    return isinstance(value, str) and value == THE_SEED


def _takes_seed(parameter: inspect.Parameter) -> bool:
    name = parameter.name.lower()
    named = name in ("random_state", "rng") or any(w.endswith("seed") for w in name.split("_"))
    return named and not isinstance(parameter.default, bool | str | float)


def _as_wanted(parameter: inspect.Parameter, seed: int) -> Any:
    """Make a generator of random numbers, if the annotation asks for one and allows no number."""
    import numpy as np

    wanted = str(parameter.annotation)
    makers = {
        "Generator": np.random.default_rng,
        "RandomState": np.random.RandomState,
        "Random": random.Random,
    }
    make: Any = next((make for name, make in makers.items() if name in wanted), int)
    return seed if "int" in wanted else make(seed)


def _seeded_within(kind: Kind, value: Any, seed: int) -> Any:
    if isinstance(value, Spec):
        return seeded(kind, value, seed)
    if isinstance(value, list):
        return [_seeded_within(kind, item, seed + i * SPACING) for i, item in enumerate(value)]
    if hasattr(value, "for_seed"):  # A data file or an object, in a study.
        return value.for_seed(seed)
    return seed if is_the_seed(value) else value
