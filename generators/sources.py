"""Streams that other streams are made from."""

from collections.abc import Iterable, Iterator
from typing import Any

from streamrules import plugins
from streamrules.errors import InputError


def as_stream(source: Any, seed: int) -> Iterable[Any]:
    """Accept a stream that can be replayed, or the spec of a generator."""
    if isinstance(source, str):
        source = plugins.build(
            "generator", plugins.seeded("generator", plugins.Spec.parse(source), seed)
        )
    if not isinstance(source, Iterable) or isinstance(source, Iterator):
        raise InputError(f"a {type(source).__name__} cannot be replayed; give a stream or a list")
    return source
