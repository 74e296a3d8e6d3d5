"""Files and standard input as numbered lines of text."""

import bz2
import codecs
import contextlib
import functools
import gzip
import io
import lzma
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, BinaryIO, cast

from streamrules.errors import InputError, option
from streamrules.readers.options import MAX_LINE, ReadOptions

STDIN = Path("-")
Lines = Iterator[tuple[int, str]]


@contextlib.contextmanager
def _open_zip(path: Path) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(path) as archive:
        files = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(files) != 1:
            raise InputError(f"the archive holds {len(files)} files; it must hold exactly one")
        with archive.open(files[0]) as file:
            yield file


COMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_OPENERS = {**COMPRESSORS, ".zip": _open_zip}


def format_suffix(path: Path) -> str:
    """Return the suffix that names the format, under any that names a compression."""
    return (path.with_suffix("") if path.suffix.lower() in _OPENERS else path).suffix.lower()


@contextlib.contextmanager
def open_lines(path: Path, options: ReadOptions) -> Iterator[Lines]:
    is_utf8 = codecs.lookup(options.encoding).name == "utf-8"
    encoding = "utf-8-sig" if is_utf8 else options.encoding
    opener: Any = _OPENERS.get(path.suffix.lower(), functools.partial(open, mode="rb"))
    try:
        with contextlib.nullcontext(sys.stdin.buffer) if path == STDIN else opener(path) as raw:
            text = io.TextIOWrapper(cast("BinaryIO", raw), encoding)
            try:
                yield _numbered(text, options)
            finally:
                if not text.closed:
                    text.detach()  # Or it would close standard input.
    except UnicodeError:
        raise _not_text(options) from None
    except (EOFError, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"the compressed file is damaged: {error}") from None


def _numbered(text: IO[str], options: ReadOptions) -> Lines:
    skipped = frozenset(options.skip_lines)
    for number, line in enumerate(iter(functools.partial(text.readline, MAX_LINE + 2), ""), 1):
        if len(line) > MAX_LINE + 1:
            raise InputError(f"line {number} is longer than {MAX_LINE:,} characters")
        if "\0" in line:
            raise _not_text(options)
        if number > options.skip and number not in skipped:
            yield number, line


def _not_text(options: ReadOptions) -> InputError:
    return InputError(
        f"this is not {options.encoding} text; if it is text, name its encoding with "
        f"{option('encoding')}, such as cp1252 or utf-16"
    )
