"""`streamrules predict`."""

from __future__ import annotations

import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamrules.cli import options
from streamrules.files import replacing

if TYPE_CHECKING:
    from streamrules.core.block import Block


def predict(
    context: typer.Context,
    model: options.Model,
    file: Annotated[Path, typer.Argument(help="The rows to score; - for standard input.")],
    explain: Annotated[bool, typer.Option("--explain", help="Add each row's reasons.")] = False,
    costs: options.Costs = None,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Instead of standard output.")
    ] = None,
    missing: options.Missing = None,
    format: options.Format = None,
    separator: options.Separator = None,
    decimal: options.Decimal = ".",
    thousands: options.Thousands = None,
    encoding: options.Encoding = "utf-8",
    skip: options.Skip = 0,
    skip_lines: options.SkipLines = None,
    header: options.Header = None,
    time_format: options.TimeFormat = None,
    sheet: options.Sheet = None,
) -> None:
    """Write a file's rows as CSV, with a prediction and probabilities added."""
    from streamrules.cli.models import bare, open_model
    from streamrules.core.frames import frame_from
    from streamrules.readers.expected import Expected
    from streamrules.readers.scoring import read_for_scoring
    from streamrules.rules.export.spreadsheet import to_csv

    options.check_outputs(output, inputs=(model, file, costs))
    options.check_plain_csv(output)
    reading = options.read_options(context)
    learner, _ = open_model(model, costs, reading)
    chunks = read_for_scoring(file, reading, Expected.of(bare(learner).schema))
    with contextlib.ExitStack() as stack:
        out = sys.stdout.buffer
        if output:
            out = stack.enter_context(stack.enter_context(replacing(output)).open("wb"))
        for number, (original, features) in enumerate(chunks):
            frame = frame_from(original)
            for name, values in _added_columns(learner, features, explain).items():
                while name in frame:  # The user's own column of that name stays.
                    name += "_"
                frame[name] = values
            out.write(to_csv(frame, header=number == 0).encode())


def _added_columns(model: Any, features: Block, explain: bool) -> dict[str, Any]:
    import pandas as pd

    from streamrules.cli.models import bare
    from streamrules.core.training.schedule import Batch
    from streamrules.rules.values import display_order

    answers, learner = model.run_batch(Batch.to_predict(features)), bare(model)
    columns: dict[str, Any] = {"prediction": pd.Series(answers.predictions, dtype=object)}
    for position in display_order(learner.classes):
        columns[f"P({learner.classes[position]})"] = answers.probabilities[:, position]
    if explain:
        columns["reasons"] = ["; ".join(learner.reasons_one(x)) for x in features.features()]
    return columns
