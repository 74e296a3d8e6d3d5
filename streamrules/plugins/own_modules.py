"""`module:Class`: the user's own code, which need not be packaged."""

import contextlib
import contextvars
import functools
import importlib.util
import sys
import sysconfig
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from streamrules.errors import InputError, unknown

OWN_PACKAGES = ("streamrules", "generators", "evaluators")
_FOLDERS: contextvars.ContextVar[tuple[Path, ...]] = contextvars.ContextVar("folders", default=())
_imported: dict[str, tuple[Path, bytes]] = {}
"""The file and the source of each module that was found only by looking in those folders."""
_added: list[str] = []


@contextlib.contextmanager
def looking_in(folders: tuple[Path, ...]) -> Iterator[None]:
    """Look for modules in these folders, rather than in the working one."""
    token = _FOLDERS.set(folders)
    try:
        yield
    finally:
        _FOLDERS.reset(token)


def find(name: str) -> Callable[..., Any]:
    path, _, attribute = name.partition(":")
    module = _import(path)
    try:
        found: Callable[..., Any] = functools.reduce(getattr, attribute.split("."), module)
    except AttributeError:
        known = [own for own, value in vars(module).items() if callable(value)]
        raise unknown(f"name in {path}", attribute, known) from None
    if not callable(found):
        raise InputError(f"{name} is neither a class nor a function")
    return found


def is_installed(file: Path) -> bool:
    return any(file.is_relative_to(sysconfig.get_path(n)) for n in ("stdlib", "purelib", "platlib"))


def _import(path: str) -> Any:
    folders = _FOLDERS.get() or (Path.cwd(),)
    _search_in(folders)
    before = set(sys.modules)
    try:
        return importlib.import_module(path)
    except ModuleNotFoundError as error:
        places = " or ".join(map(str, folders))
        raise InputError(
            f"cannot import {path}: no module {error.name!r} is installed, or is in {places}"
        ) from error
    except Exception as error:
        raise InputError(f"cannot import {path}: {type(error).__name__}: {error}") from error
    finally:
        for name in set(sys.modules) - before:
            _remember(name, folders)


def _search_in(folders: tuple[Path, ...]) -> None:
    """Search these folders last, so that a stray file there hides no library.

    A notebook or a worker outlives an edit, and must not go on with the code from before it.
    """
    wanted = list(map(str, folders))
    edited = any(not f.is_file() or f.read_bytes() != source for f, source in _imported.values())
    if edited or not all(any(map(f.is_relative_to, folders)) for f, _ in _imported.values()):
        for name in _imported:
            sys.modules.pop(name, None)
        for file, _ in _imported.values():  # Byte code goes by the second, which is too coarse.
            with contextlib.suppress(OSError):
                Path(importlib.util.cache_from_source(str(file))).unlink()
        _imported.clear()
    sys.path[:] = [folder for folder in sys.path if folder not in _added]
    _added[:] = [folder for folder in wanted if folder not in sys.path]
    sys.path.extend(_added)
    importlib.invalidate_caches()


def _remember(name: str, folders: tuple[Path, ...]) -> None:
    file = Path(getattr(sys.modules[name], "__file__", None) or "")
    ours = name.partition(".")[0] in OWN_PACKAGES
    if any(map(file.is_relative_to, folders)) and not (ours or is_installed(file)):
        _imported[name] = file, file.read_bytes()
