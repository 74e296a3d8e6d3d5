"""Checking and interpreting the arguments `class_order` and `monotonic_cst`."""

import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from streamrules import arguments
from streamrules.data.values import FeatureName, Label
from streamrules.errors import InputError

Directions = int | Mapping[Any, int] | Sequence[int]
"""1, -1 or 0: for all the features, or for each by its name or its position."""
DirectionsSetting = Directions | str | None
OrderSetting = Iterable[Label] | str | None
"""`monotonic_cst` and `class_order`, where they may also be `"auto"`."""


def is_auto(setting: object) -> bool:
    """Tell whether `class_order` or `monotonic_cst`, which may be an array, is `"auto"`."""
    return isinstance(setting, str) and setting == "auto"


def checked_class_order(class_order: object) -> list[Label] | None:
    """Accept None, or at least two classes from the lowest to the highest."""
    if isinstance(class_order, str | set | frozenset):
        raise InputError(f"class_order must list the classes, lowest first, not {class_order!r}")
    labels = arguments.names("class_order", class_order)
    if labels is not None and len(labels) < 2:
        raise InputError("class_order must list at least two classes")
    return labels


def refuse_text_labels(labels: Iterable[Label]) -> None:
    """Refuse classes that have no order unless one is given."""
    for label in labels:
        if isinstance(label, str):
            raise InputError(
                f"the order of text labels such as {str(label)!r} is not guessed; give class_order"
            )


def checked_directions(monotonic_cst: object) -> Directions:
    """Accept one direction for all features, or one per feature by name or position."""
    if isinstance(monotonic_cst, Mapping):
        return {name: _direction(value) for name, value in monotonic_cst.items()}
    if isinstance(monotonic_cst, Iterable) and not isinstance(monotonic_cst, str):
        return [_direction(value) for value in monotonic_cst]
    return _direction(monotonic_cst)


def by_name(directions: Directions, names: Sequence[FeatureName]) -> dict[FeatureName, int]:
    """Return the direction of each feature, given the features' names in order."""
    if isinstance(directions, int):
        return dict.fromkeys(names, directions)
    if isinstance(directions, Mapping):
        return dict(directions)
    if len(directions) != len(names):
        raise InputError(f"monotonic_cst has {len(directions)} entries for {len(names)} features")
    return dict(zip(names, directions, strict=True))


def unordered_feature(name: FeatureName) -> InputError:
    """Build the error for a direction that was given to a nominal feature."""
    return InputError(
        f"monotonic_cst gives a direction to {name!r}, whose categories have no order; "
        "give their ranks as numbers"
    )


def _direction(value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or value not in (-1, 0, 1):
        raise InputError(f"monotonic_cst must be 1, -1 or 0 for each feature, not {value!r}")
    return int(float(value))
