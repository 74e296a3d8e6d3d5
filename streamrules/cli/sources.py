"""A source as the command line names it: a file, a generator, or a River data set."""

import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from streamrules import arguments, plugins
from streamrules.errors import InputError, listing, option
from streamrules.logs.recipe import TIMING, settle
from streamrules.plugins.finding import elsewhere
from streamrules.plugins.specs import names_a_module
from streamrules.readers.expected import NOTHING, Expected
from streamrules.readers.formats.lines import STDIN
from streamrules.readers.options import ReadOptions
from streamrules.readers.read import TableStream
from streamrules.streams.stream import Held, Stream, blocks_of, is_endless


def open_source(text: str, given: ReadOptions, expected: Expected = NOTHING) -> Iterable[Any]:
    """Open a file with the given options, or build the generator that the text names."""
    generators = plugins.registered("generator")
    path = Path(text)
    in_a_module = names_a_module(text) and not path.exists()
    if text.partition(":")[0] in generators or text.startswith(plugins.RIVER) or in_a_module:
        if for_files := [name for name in given.stated() if name not in ("task", *TIMING)]:
            raise InputError(f"{option(for_files[0])} applies to files, not to {text!r}")
        stream: Iterable[Any] = plugins.build("generator", plugins.Spec.parse(text))
        return stream
    if path != STDIN and not path.exists():
        hint = "" if path.suffix else f"; {elsewhere('generator', text)}"
        raise InputError(f"no such file: {text} (the generators are {listing(generators)}{hint})")
    return TableStream(path, given, expected)


def open_stream(
    text: str, given: ReadOptions, expected: Expected = NOTHING, limit: int | None = None
) -> Stream:
    """Open any source as one of our streams, with the timing that the options give it."""
    source = open_source(text, given, expected)
    if limit is None and is_endless(source):
        raise InputError(f"{text} never ends; give --limit, or write some of it with `generate`")
    limit = arguments.optional_whole("--limit", limit, 1)
    if isinstance(source, Stream):
        stream = source if limit is None else source.take(limit)
    else:
        stream = Held(blocks_of(itertools.islice(source, limit)))
    stream.recipe = settle(given.recipe, stream.recipe, quietly=True)
    return stream
