"""Refusing an argument that misspells the name of a feature."""

import difflib
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from streamrules.base.guarded import Guarded
from streamrules.base.inspection import parts, steps_of
from streamrules.data.values import FeatureName
from streamrules.errors import InputError

_CLOSE = 0.8


def check_named(model: Any, columns: Collection[FeatureName]) -> None:
    """Refuse a new model that names a feature which its first table has in another spelling.

    Any other feature may yet come, as may one that is only numbered differently.
    """
    receivers = steps_of(model)[:1] or list(parts(model))
    if any(map(steps_of, receivers)):  # Later steps may get other features.
        return
    named = {name: argument for part in receivers for argument, name in _named(part)}
    spare = {str(column).casefold(): column for column in columns if column not in named}
    for name in (name for name in named if name not in columns):
        for close in difflib.get_close_matches(str(name).casefold(), spare, 1, _CLOSE):
            if re.sub(r"\d", "", str(spare[close])) != re.sub(r"\d", "", str(name)):
                raise InputError(
                    f"{named[name]} names {name!r}, which is no column; did you mean "
                    f"{spare[close]!r}? If it comes later, give the first rows an empty one"
                )


def _named(learner: Any) -> Iterator[tuple[str, FeatureName]]:
    """Yield each feature that the arguments of an untrained learner name, with the argument."""
    if not isinstance(learner, Guarded) or learner._has_learned():  # noqa: SLF001
        return
    for argument in ("monotonic_cst", "edges", "features", "nominal_attributes"):
        names = getattr(learner, argument, None)
        if isinstance(names, Mapping) or argument != "monotonic_cst":
            yield from ((argument, name) for name in names or ())
    for rule in getattr(learner, "pinned", None) or ():
        yield from (("pinned", test.feature) for test in rule)
