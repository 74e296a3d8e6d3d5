"""What made a result: versions, seeds and data."""

import contextlib
import functools
import hashlib
import itertools
import platform
import textwrap
from collections.abc import Iterable, Iterator
from importlib import metadata
from typing import Any

from river.base import Base
from river.datasets.base import Dataset

from evaluators.experiments.objects import arguments_of
from streamrules.data.block import Block, Categorical
from streamrules.plugins import Spec, seeds
from streamrules.streams.stream import Stream

_LIBRARIES = (
    "streamrules",
    "river",
    "numpy",
    "numba",
    "pandas",
    "scipy",
    "scikit-learn",
    "capymoa",
)
_LONG = 50
"""A longer list is data rather than a setting."""


@functools.cache
def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def digest_of_rows(stream: Iterable[Any], limit: int | None) -> str:
    digest = hashlib.sha256()
    for piece in pieces(stream, limit):
        digest.update(piece)
    return digest.hexdigest()


def pieces(stream: Iterable[Any], limit: int | None) -> Iterator[bytes]:
    """Yield a stream's content as bytes. Two streams that are alike yield the same pieces."""
    if not isinstance(stream, Stream):
        return (repr(row).encode() for row in itertools.islice(stream, limit))
    blocks = (stream if limit is None else stream.take(limit)).blocks()
    return itertools.chain.from_iterable(map(_pieces_of, blocks))


def _pieces_of(block: Block) -> Iterator[bytes]:
    times = [block.events.times, block.events.label_times] if block.events else []
    yield repr(list(block.columns)).encode()
    for column in (*block.columns.values(), block.labels, block.weights, *times):
        if isinstance(column, Categorical):
            yield repr(column.values).encode() + column.codes.tobytes()
        elif column is not None:
            yield column.tobytes()


def written(value: Any) -> str:
    """Write a spec or an object as a call, with those of its arguments that are not defaults."""
    if isinstance(value, Spec):
        name, arguments = value
    elif isinstance(value, list | tuple):
        return f"[{', '.join(map(written, value))}]" if len(value) <= _LONG else "[...]"
    elif isinstance(value, Base | Dataset) and (held := arguments_of(value)) is not None:
        name, arguments = type(value).__name__, seeds.without_defaults(type(value), held)
    else:
        return textwrap.shorten(repr(value), 200)
    return f"{name}({', '.join(f'{key}={written(own)}' for key, own in arguments.items())})"
