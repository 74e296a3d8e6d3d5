"""Checks of a plot's arguments, which can be made without loading matplotlib."""

from collections.abc import Iterable

from streamrules import arguments
from streamrules.errors import unknown

FIGURE_SIZE = (7.5, 3.8)


def figure_size(width: float | None) -> tuple[float, float]:
    """Return the size of a figure that is this many inches wide."""
    if width is None:
        return FIGURE_SIZE
    width = arguments.number("width", width, 2, 30)
    return width, 1.9 + width / 4


def chosen_learners(names: Iterable[str], learners: Iterable[str] | None) -> list[str]:
    """Return the `learners` that were asked for, in that order, or else all the names."""
    names = list(names)
    wanted = arguments.names("learners", learners)
    for name in wanted or ():
        if name not in names:
            raise unknown("learner", name, names)
    return list(wanted or names)
