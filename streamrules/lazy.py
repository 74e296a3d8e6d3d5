"""Importing a module only when it is needed: a package's public names, and optional extras."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from streamrules.errors import InputError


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


def require(module: str, extra: str) -> Any:
    """Import a module of an optional extra, or refuse with the command that installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f'this needs {error.name}; in the checkout, run pip install ".[{extra}]"'
        ) from None
