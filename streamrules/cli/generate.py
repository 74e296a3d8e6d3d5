"""`streamrules generate`."""

import itertools
import sys
from pathlib import Path
from typing import Annotated

import typer

from streamrules import arguments, plugins
from streamrules.cli import options
from streamrules.errors import InputError


def generate(
    spec: Annotated[str, typer.Argument(help="A generator, such as sea:noise=0.1,seed=1.")],
    output: Annotated[Path, typer.Option(metavar="FILE", help="Its name gives the format.")],
    limit: options.Limit = None,
) -> None:
    """Write a synthetic stream to a file."""
    from streamrules.readers.writing import write
    from streamrules.streams.stream import Stream, is_endless

    options.check_outputs(output)
    stream = plugins.build("generator", plugins.Spec.parse(spec))
    if limit is not None:
        arguments.whole("limit", limit, 1)
        stream = (
            stream.take(limit) if isinstance(stream, Stream) else itertools.islice(stream, limit)
        )
    elif is_endless(stream):
        raise InputError(f"{spec} never ends; give --limit")
    print(f"Wrote {write(stream, output):,} rows to {output}", file=sys.stderr)
