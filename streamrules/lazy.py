"""Packages whose public names are imported on first use, so that a program starts quickly."""

from collections.abc import Callable
from importlib import import_module


def lazy_names(
    package: str, homes: dict[str, str]
) -> tuple[list[str], Callable[[str], object], Callable[[], list[str]]]:
    """Return the `__all__`, `__getattr__` and `__dir__` of a package that imports names on use.

    `homes` maps each module, such as `.data.block`, to its public names, separated by spaces.
    """
    home_of = {name: module for module, names in homes.items() for name in names.split()}

    def import_name(name: str) -> object:
        if name not in home_of:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(home_of[name], package), name)

    return sorted(home_of), import_name, lambda: sorted(home_of)
