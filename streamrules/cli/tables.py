"""`streamrules features` and `generate`: the commands that write a table."""

import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamrules import arguments, plugins
from streamrules.cli import options, reading
from streamrules.errors import InputError, option

if TYPE_CHECKING:
    import pandas as pd

_Output = Annotated[Path, typer.Option(metavar="FILE", help="Its name gives the format.")]


@reading.flags(reading.FOR_A_LOG)
def features(
    context: typer.Context,
    source: options.Source,
    output: _Output,
    limit: options.Limit = None,
    **_: Any,
) -> None:
    """Write the table that a learner sees, with when each label is due; or a store's decisions."""
    from streamrules.cli.sources import open_stream
    from streamrules.readers.writing import write_frames
    from streamrules.serving import database
    from streamrules.streams import table

    options.check_outputs(output, inputs=(source, *reading.companions(context)))
    given = reading.given(context)
    if database.is_database(Path(source)):
        if stated := [*given.stated(), *["limit"] * (limit is not None)]:
            raise InputError(f"{option(stated[0])} does not apply to a store")
        frames = _decisions_in(Path(source))
    else:
        stream = open_stream(source, given, limit=limit)
        frames = table.frames(stream.blocks(), stream.recipe)
    n_rows = write_frames(frames, output, inert=True)
    print(f"Wrote {n_rows:,} rows to {output}", file=sys.stderr)


def _decisions_in(path: Path) -> Iterator["pd.DataFrame"]:
    from streamrules.serving import database
    from streamrules.serving.store import frames, schema

    with database.snapshot(path) as sql:
        terms = schema.terms_of(sql, path)
        if not sql.execute("SELECT 1 FROM decisions").fetchone():
            raise InputError(f"{path} holds no decisions")
        yield from frames.exported(sql, terms)


def generate(
    spec: Annotated[str, typer.Argument(help="A generator, such as sea:noise=0.1,seed=1.")],
    output: _Output,
    limit: options.Limit = None,
) -> None:
    """Write a synthetic stream to a file."""
    from streamrules.readers.writing import write
    from streamrules.streams.stream import Stream, is_endless

    options.check_outputs(output)
    stream = plugins.build("generator", plugins.Spec.parse(spec))
    if limit is not None:
        arguments.whole("limit", limit, 1)
        is_ours = isinstance(stream, Stream)
        stream = stream.take(limit) if is_ours else itertools.islice(stream, limit)
    elif is_endless(stream):
        raise InputError(f"{spec} never ends; give --limit")
    print(f"Wrote {write(stream, output):,} rows to {output}", file=sys.stderr)
