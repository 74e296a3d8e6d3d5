"""`streamrules features`."""

import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from streamrules import arguments, plugins
from streamrules.cli import options, reading
from streamrules.errors import InputError


@reading.flags(reading.FOR_A_LOG)
def features(
    context: typer.Context,
    source: options.Source,
    output: Annotated[Path, typer.Option(metavar="FILE", help="Its name gives the format.")],
    limit: options.Limit = None,
    **_: Any,
) -> None:
    """Write the table that a learner sees, with when each label is due; or a store's decisions."""
    from streamrules.cli.sources import open_stream
    from streamrules.readers.writing import write_frames
    from streamrules.serving import database
    from streamrules.streams import table

    options.check_outputs(output, inputs=(source, *reading.companions(context)))
    if database.is_database(path := Path(source)):
        if flags := [*reading.given(context).given(), *["limit"] * (limit is not None)]:
            raise InputError(f"--{flags[0].replace('_', '-')} does not apply to a store")
        n_rows = write_frames(_decisions_in(path), output, inert=True)
    else:
        stream = open_stream(source, reading.given(context), limit)
        n_rows = write_frames(table.frames(stream.blocks(), stream.recipe), output, inert=True)
    print(f"Wrote {n_rows:,} rows to {output}", file=sys.stderr)


def _decisions_in(path: Path) -> Iterator[Any]:
    from streamrules.serving import database
    from streamrules.serving.store import frames, schema

    with database.snapshot(path) as sql:
        terms = schema.terms_of(sql, path)
        if not sql.execute("SELECT 1 FROM decisions").fetchone():
            raise InputError(f"{path} holds no decisions")
        yield from frames.exported(sql, terms)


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
