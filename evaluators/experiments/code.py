"""A digest of the code that a cell's result depends on."""

import ast
import functools
import hashlib
import inspect
import sys
from collections.abc import Iterator
from importlib import metadata, resources
from importlib.resources.abc import Traversable
from pathlib import Path
from types import ModuleType
from typing import Any

from streamrules.core.plugins.own_modules import OWN_PACKAGES, is_installed

LIBRARIES = ("river", "numpy", "scikit-learn")
_KNOWN = (*OWN_PACKAGES, "river")


def digest(plugin: Any) -> str:
    """Hash our own source, the libraries' versions, and the plugin's source with its helpers."""
    parts = [_own_digest()]
    home = inspect.getmodule(plugin)
    if home is not None and home.__name__.partition(".")[0] not in _KNOWN:
        parts += _code_behind(home)
    return hashlib.sha256(b"".join(parts)).hexdigest()


def has_source(plugin: Any) -> bool:
    """Tell whether a change to a class would show in its digest. In a notebook it would not."""
    package = plugin.__module__.partition(".")[0]
    file = getattr(sys.modules.get(plugin.__module__), "__file__", None)
    return package in sys.stdlib_module_names or Path(file or "").is_file()


def _code_behind(home: ModuleType) -> list[bytes]:
    package = sys.modules[home.__name__.partition(".")[0]]
    if package.__name__ in sys.stdlib_module_names:
        return []
    if package.__name__ in ("sklearn", "pandas", "numpy"):  # Too large to read for each cell.
        return [package.__version__.encode()]
    return [path.read_bytes() for path in sorted(_files_behind(home))]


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


def _files_behind(home: ModuleType) -> set[Path]:
    """Return the plugin's whole package, and whatever it imports that is no installed library."""
    package = sys.modules[home.__name__.partition(".")[0]]
    found = {
        path for folder in getattr(package, "__path__", ()) for path in Path(folder).rglob("*.py")
    }
    found |= {Path(getattr(home, "__file__", None) or "")}
    found = {path for path in found if path.is_file()}
    unread = list(found)
    while unread:
        helpers = (
            set(filter(None, map(_local_file, _imports_of(unread.pop().read_bytes())))) - found
        )
        found |= helpers
        unread += helpers
    return found


@functools.cache
def _imports_of(source: bytes) -> list[str]:
    return list(_imported(source))


def _imported(source: bytes) -> Iterator[str]:
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except SyntaxError:  # It cannot have been imported.
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))


def _local_file(module: str) -> Path | None:
    """Find a module's source on the search path, without importing anything."""
    for folder in map(Path, sys.path if module.partition(".")[0] not in OWN_PACKAGES else ()):
        stem = folder.absolute().joinpath(*module.split("."))
        for path in (stem / "__init__.py", stem.with_suffix(".py")):
            if path.is_file():
                return None if is_installed(path) else path
    return None
