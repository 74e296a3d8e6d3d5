"""`streamrules features`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from streamrules.cli import options, reading


@reading.flags(reading.FOR_A_LOG)
def features(
    context: typer.Context,
    source: options.Source,
    output: Annotated[Path, typer.Option(metavar="FILE", help="Its name gives the format.")],
    limit: options.Limit = None,
    **_: Any,
) -> None:
    """Write the table that a learner sees, with when each label is due."""
    from streamrules.cli.sources import open_stream
    from streamrules.core.timing import table
    from streamrules.readers.writing import write_frames

    options.check_outputs(output, inputs=(source, *reading.companions(context)))
    stream = open_stream(source, reading.given(context), limit)
    n_rows = write_frames(table.frames(stream.blocks(), stream.recipe), output, inert=True)
    print(f"Wrote {n_rows:,} rows to {output}", file=sys.stderr)
