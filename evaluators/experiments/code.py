"""A digest of the code that a cell's result depends on."""

import functools
import hashlib
import inspect
import re
import sys
from collections.abc import Iterator
from importlib import metadata, resources
from importlib.resources.abc import Traversable
from pathlib import Path
from types import ModuleType
from typing import Any

from streamrules.plugins.finding import OWN_PACKAGES

LIBRARIES = ("river", "numpy", "scikit-learn")
_KNOWN = {*OWN_PACKAGES, "river", *sys.stdlib_module_names}


def digest(plugin: Any) -> str:
    """Hash our own source, the libraries' versions, and the plugin's package or single module.

    Of what it imports from elsewhere, only modules that lie beside it are hashed.
    """
    parts = [_own_digest()]
    home = inspect.getmodule(plugin)
    if home is not None and (package := home.__name__.partition(".")[0]) not in _KNOWN:
        parts += _code_of(sys.modules[package])
    return hashlib.sha256(b"".join(parts)).hexdigest()


def has_source(plugin: Any) -> bool:
    """Tell whether a change to a class would show in its digest. In a notebook it would not."""
    package = plugin.__module__.partition(".")[0]
    return package in sys.stdlib_module_names or _file_of(inspect.getmodule(plugin)).is_file()


def _file_of(module: ModuleType | None) -> Path:
    return Path(getattr(module, "__file__", None) or "")


def _code_of(package: ModuleType) -> list[bytes]:
    if package.__name__ in ("sklearn", "pandas", "numpy"):  # Too large to read for each cell.
        return [package.__version__.encode()]
    folders = map(Path, getattr(package, "__path__", ()))
    files = {_file_of(package), *(path for folder in folders for path in folder.rglob("*.py"))}
    found, folder = sorted(path for path in files if path.is_file()), _file_of(package).parent
    for path in found:  # It grows.
        lines = re.findall(rb"^\s*(?:from|import) (.+)", path.read_bytes(), re.MULTILINE)
        beside = {folder / f"{name.decode()}.py" for name in re.findall(rb"\w+", b" ".join(lines))}
        found += sorted(own for own in beside - set(found) if own.is_file())
    return [path.read_bytes() for path in found]


@functools.cache
def _own_digest() -> bytes:
    sources = [source for package in OWN_PACKAGES for source in _sources(resources.files(package))]
    versions = str([metadata.version(package) for package in LIBRARIES]).encode()
    return hashlib.sha256(b"".join([*sources, versions])).digest()


def _sources(folder: Traversable) -> Iterator[bytes]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir():
            yield from _sources(entry)
        elif entry.name.endswith(".py"):
            yield entry.read_bytes()
