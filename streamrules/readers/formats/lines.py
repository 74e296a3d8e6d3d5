"""Files, compressed or not, and standard input as numbered lines of text."""

from __future__ import annotations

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
from streamrules.readers.options import Layout

STDIN = Path("-")
_MAX_LINE = 4_000_000


@contextlib.contextmanager
def _open_zip(path: Path) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        files = [name for name in names if not name.endswith("/") and "__MACOSX" not in name]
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
def open_lines(path: Path, layout: Layout) -> Iterator[NumberedLines]:
    """Open a file, or standard input, as text in the layout's encoding."""
    is_utf8 = codecs.lookup(layout.encoding).name == "utf-8"
    encoding = "utf-8-sig" if is_utf8 else layout.encoding
    opener: Any = _OPENERS.get(path.suffix.lower(), functools.partial(open, mode="rb"))
    try:
        with contextlib.nullcontext(sys.stdin.buffer) if path == STDIN else opener(path) as raw:
            text = io.TextIOWrapper(cast("BinaryIO", raw), encoding)
            try:
                yield NumberedLines(text, layout)
            finally:
                if not text.closed:
                    text.detach()  # Or it would close standard input.
    except UnicodeError:
        raise _not_text(layout) from None
    except (EOFError, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"the compressed file is damaged: {error}") from None


class NumberedLines(Iterator[tuple[int, str]]):
    """Yields each line with its number, but for those that the layout skips.

    `number` is that of the latest line. Many lines can be taken at once, with `look_ahead`.
    """

    def __init__(self, text: IO[str], layout: Layout) -> None:
        self.number = 0
        self._text, self._layout = text, layout
        self._skipped = frozenset(layout.skip_lines)
        self._characters = 0
        self._ahead = ""  # Text that `look_ahead` has read, and the position of its next line.
        self._position = 0

    @property
    def mean_length(self) -> float:
        return self._characters / max(self.number, 1)

    def __next__(self) -> tuple[int, str]:
        while line := self._next_ahead() if self._ahead else self._text.readline(_MAX_LINE + 2):
            self.number += 1
            self._characters += len(line)
            if len(line) > _MAX_LINE + 1:
                raise InputError(f"line {self.number} is longer than {_MAX_LINE:,} characters")
            if "\0" in line:
                raise _not_text(self._layout)
            if self.number > self._layout.skip and self.number not in self._skipped:
                return self.number, line
        raise StopIteration

    def _next_ahead(self) -> str:
        end = self._ahead.find("\n", self._position) + 1 or len(self._ahead)
        line, self._position = self._ahead[self._position : end], end
        if end == len(self._ahead):
            self._ahead, self._position = "", 0
        return line

    def look_ahead(self, characters: int) -> str:
        """Return whole lines of about this length, or nothing if they must be taken one by one.

        They are still to come, unless `pass_over` is called.
        """
        if self._ahead or max(self._skipped, default=0) > self.number:
            return ""
        self._ahead = self._text.read(characters) + self._text.readline(_MAX_LINE + 2)
        if not self._ahead or len(self._ahead) > _MAX_LINE:
            return ""
        return self._ahead if self._ahead.endswith("\n") else self._ahead + "\n"

    def pass_over(self, count: int) -> None:
        """Take all the lines that `look_ahead` returned, which are this many."""
        self.number += count
        self._characters += len(self._ahead)
        self._ahead = ""


def _not_text(layout: Layout) -> InputError:
    return InputError(
        f"this is not {layout.encoding} text; if it is text, name its encoding with "
        f"{option('encoding')}, such as cp1252 or utf-16"
    )
