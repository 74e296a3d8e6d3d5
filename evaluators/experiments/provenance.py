"""What made a result: digests of its code and its rows, the libraries' versions, and its specs."""

import contextlib
import functools
import hashlib
import inspect
import platform
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator
from importlib import metadata, resources
from importlib.resources.abc import Traversable
from pathlib import Path
from types import ModuleType

from river.base import Base
from river.datasets.base import Dataset

from streamrules import seeds
from streamrules.data.block import Block, Categorical, Example
from streamrules.plugins import OUR_PACKAGES, Factory, Spec, file_of
from streamrules.streams.stream import Stream, blocks_of, limited

_RECORDED = ("streamrules", "river", "numpy", "numba", "pandas", "scipy", "scikit-learn", "capymoa")
_DECISIVE = ("river", "numpy", "scikit-learn")
"""A cell is run again when the version of one of these libraries changes."""
_LONGEST_LIST = 50
"""A longer list is data rather than a setting."""


@functools.cache
def versions() -> dict[str, str]:
    """Return the versions of Python and of those libraries that are installed."""
    installed = {"python": platform.python_version()}
    for name in _RECORDED:
        with contextlib.suppress(metadata.PackageNotFoundError):
            installed[name] = metadata.version(name)
    return installed


def digest_of_code(plugin: Factory) -> str:
    """Hash our own source, the libraries' versions, and the plugin's package or single module.

    Of what it imports from elsewhere, only modules that lie beside it are hashed.
    """
    parts = [_digest_of_framework()]
    if (module := inspect.getmodule(plugin)) is not None:
        package = module.__name__.partition(".")[0]
        if package not in (*OUR_PACKAGES, "river") and package not in sys.stdlib_module_names:
            parts += _plugin_sources(sys.modules[package])
    return hashlib.sha256(b"".join(parts)).hexdigest()


def has_source(plugin: Factory) -> bool:
    """Tell whether a change to a class would show in its digest. In a notebook it would not."""
    package = plugin.__module__.partition(".")[0]
    return package in sys.stdlib_module_names or file_of(inspect.getmodule(plugin)).is_file()


def _plugin_sources(package: ModuleType) -> list[bytes]:
    if package.__name__ in ("sklearn", "pandas", "numpy"):  # Too large to read for each cell.
        return [package.__version__.encode()]
    main_file, folders = file_of(package), map(Path, getattr(package, "__path__", ()))
    inside = {main_file, *(path for folder in folders for path in folder.rglob("*.py"))}
    files = sorted(filter(Path.is_file, inside))
    for path in files:  # The files that are appended below are searched in their turn.
        imports = re.findall(rb"^\s*(?:from|import) (.+)", path.read_bytes(), re.MULTILINE)
        names = re.findall(rb"\w+", b" ".join(imports))
        beside = {main_file.parent / f"{name.decode()}.py" for name in names}
        files += sorted(filter(Path.is_file, beside - set(files)))
    return [path.read_bytes() for path in files]


@functools.cache
def _digest_of_framework() -> bytes:
    sources = [source for package in OUR_PACKAGES for source in _sources(resources.files(package))]
    libraries = str([metadata.version(library) for library in _DECISIVE]).encode()
    return hashlib.sha256(b"".join([*sources, libraries])).digest()


def _sources(folder: Traversable) -> Iterator[bytes]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir():
            yield from _sources(entry)
        elif entry.name.endswith(".py"):
            yield entry.read_bytes()


def digest_of_rows(stream: Iterable[Example], limit: int | None) -> str:
    """Hash a stream's first rows, or all of them."""
    digest = hashlib.sha256()
    rows = limited(stream, limit)
    for part in blocks_of(rows) if isinstance(rows, Stream) else rows:
        digest.update(b"".join(_bytes_of(part)) if isinstance(part, Block) else repr(part).encode())
    return digest.hexdigest()


def _bytes_of(block: Block) -> Iterator[bytes]:
    times = [block.stamps.times, block.stamps.label_times] if block.stamps else []
    yield repr(list(block.columns)).encode()
    for column in (*block.columns.values(), block.labels, block.weights, *times):
        if isinstance(column, Categorical):
            yield repr(column.values).encode() + column.codes.tobytes()
        elif column is not None:
            yield column.tobytes()


def as_call(part: object) -> str:
    """Write a spec or an object as a call, with those of its arguments that are not defaults."""
    if isinstance(part, Spec):
        name, arguments = part
    elif isinstance(part, list | tuple):
        return f"[{', '.join(map(as_call, part))}]" if len(part) <= _LONGEST_LIST else "[...]"
    elif isinstance(part, Base | Dataset) and (settings := seeds.arguments_of(part)) is not None:
        name, arguments = type(part).__name__, seeds.without_defaults(type(part), settings)
    else:
        return textwrap.shorten(repr(part), 200)
    return f"{name}({', '.join(f'{key}={as_call(given)}' for key, given in arguments.items())})"
