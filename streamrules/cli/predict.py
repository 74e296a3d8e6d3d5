"""`streamrules predict`."""

from __future__ import annotations

import contextlib
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from streamrules import arguments
from streamrules.cli import options, reading
from streamrules.files import replacing


@reading.flags(reading.FOR_SCORING)
def predict(
    context: typer.Context,
    model: options.ModelOrCard,
    file: Annotated[Path, typer.Argument(help="The rows to score; - for standard input.")],
    explain: Annotated[bool, typer.Option("--explain", help="Add the rules that apply.")] = False,
    reasons: Annotated[
        int, typer.Option(metavar="N", help="Add the N features that cost a row the most points.")
    ] = 0,
    costs: options.Costs = None,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Instead of standard output.")
    ] = None,
    **_: Any,
) -> None:
    """Write a file's rows as CSV, with a prediction and probabilities added."""
    from streamrules.cli.scoring import Scoring
    from streamrules.data.tables import frame_from
    from streamrules.readers.scoring import read_for_scoring
    from streamrules.rules.export.spreadsheet import to_csv

    options.check_outputs(output, inputs=(model, file, costs, *reading.companions(context)))
    options.check_plain_csv(output)
    given = reading.given(context)
    scoring = Scoring(model, costs, given, explain, arguments.whole("--reasons", reasons))
    chunks = read_for_scoring(file, given, scoring.expected, scoring.history)
    with contextlib.ExitStack() as stack:
        out = sys.stdout.buffer
        if output:
            out = stack.enter_context(stack.enter_context(replacing(output)).open("wb"))
        for number, (original, features) in enumerate(chunks):
            frame = frame_from(original)
            for name, values in scoring.columns(features).items():
                while name in frame:  # The user's own column of that name stays.
                    name += "_"
                frame[name] = values
            out.write(to_csv(frame, header=number == 0).encode())
