"""Refusing an argument that misspells the name of a feature."""

import difflib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from streamrules.base.guarded import Guarded
from streamrules.base.inspection import parts, steps_of
from streamrules.data.values import FeatureName
from streamrules.errors import InputError

_CLOSE = 0.8


def check_named(model: Any, columns: Collection[FeatureName]) -> None:
    """Refuse a new model that names a feature which its first rows have in another spelling.

    Any other feature may yet come.
    """
    receivers = steps_of(model)[:1] or list(parts(model))
    if any(map(steps_of, receivers)):  # Later steps may get other features.
        return
    named = {name: argument for part in receivers for argument, name in _named(part)}
    spare = [column for column in columns if column not in named]
    for name in named:
        if name not in columns and (meant := likely_meant(name, spare)) is not None:
            raise InputError(
                f"{named[name]} names {name!r}, which is no column; did you mean {meant!r}? If it "
                "comes later, give the first rows an empty one"
            )


def likely_meant(name: FeatureName, known: Iterable[FeatureName]) -> FeatureName:
    """Return the known name that a name misspells, or None. Another number is no slip."""
    by_text = {str(other).casefold(): other for other in known}
    for close in difflib.get_close_matches(str(name).casefold(), by_text, 1, _CLOSE):
        if re.sub(r"\d", "", str(by_text[close])) != re.sub(r"\d", "", str(name)):
            return by_text[close]
    return None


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
