"""Importing optional dependencies, with an error that says what to install."""

import importlib
from typing import Any

from streamrules.errors import InputError


def require(module: str, extra: str) -> Any:
    """Import a module of an optional extra, or refuse with the command that installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f'this needs {error.name}; in the checkout, run pip install ".[{extra}]"'
        ) from None
