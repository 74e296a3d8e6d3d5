"""Writing files safely: whole or not at all, and with one writer at a time."""

import contextlib
import glob
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

from streamrules.errors import InputError, warn

_LOCK_SECONDS = 2.0
"""How long to wait for another writer: enough for a save, which is brief, to finish."""


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` if the block succeeds."""
    if _is_device(path):
        yield path
        return
    target = path.resolve()
    for abandoned in target.parent.glob(f".{'[0-9a-f]' * 8}.{glob.escape(target.name)}"):
        with contextlib.suppress(OSError):  # It may be another user's.
            abandoned.unlink()
    draft = target.with_name(f".{uuid.uuid4().hex[:8]}.{target.name}")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
        _sync_folder(target.parent)
    except OSError as error:
        if error.filename in (None, str(draft)):
            error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write a file as UTF-8, whole or not at all."""
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


@contextlib.contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Hold the lock `path.lock` during the block. It ends with the process, however that ends."""
    import filelock

    lock = Path(f"{path.resolve()}.lock")
    with contextlib.ExitStack() as stack:
        try:
            if lock.parent.is_dir() and not _is_device(path):
                stack.enter_context(filelock.FileLock(lock, timeout=_LOCK_SECONDS))
                if os.name == "posix":  # On Windows, filelock removes it.
                    stack.callback(lock.unlink, missing_ok=True)
        except filelock.Timeout:
            raise InputError(f"{path} is in use by another process that writes to it") from None
        except OSError as error:
            warn(f"cannot lock {path} ({error.strerror}); let nothing else write to it meanwhile")
        yield


def _is_device(path: Path) -> bool:
    """Tell whether a path is a pipe or the like, which can be neither replaced nor locked."""
    return path.exists() and not path.is_file()


def _sync_folder(folder: Path) -> None:
    """Make a rename survive a power cut. Windows and some file systems cannot sync a folder."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
