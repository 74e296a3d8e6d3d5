"""Options that several commands share."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamrules.errors import InputError

if TYPE_CHECKING:
    from streamrules.readers.options import ReadOptions

DEFAULT_LEARNER = "scorecard"

_Column = str | None
_Columns = list[str] | None

Target = Annotated[
    _Column, typer.Option(metavar="COLUMN", help="The column to predict; by default the last.")
]
Drop = Annotated[_Columns, typer.Option(metavar="COLUMN", help="Leave a column out. Repeatable.")]
Weight = Annotated[_Column, typer.Option(metavar="COLUMN", help="A column of row weights.")]
Nominal = Annotated[
    _Columns, typer.Option(metavar="COLUMN", help="A column of codes, kept as text. Repeatable.")
]
Missing = Annotated[
    _Columns, typer.Option(metavar="TEXT", help="A spelling of a missing value. Repeatable.")
]
Format = Annotated[
    str | None, typer.Option(metavar="NAME", help="The file's format, if its name does not tell.")
]
Separator = Annotated[
    str | None, typer.Option(metavar="CHAR", help="Between cells; by default found in the header.")
]
Decimal = Annotated[str, typer.Option(metavar="CHAR", help="The decimal mark.")]
Thousands = Annotated[str | None, typer.Option(metavar="CHAR", help="The thousands separator.")]
Encoding = Annotated[str, typer.Option(metavar="NAME", help="The file's text encoding.")]
Skip = Annotated[int, typer.Option(metavar="N", help="Pass over the first N lines.")]
SkipLines = Annotated[
    list[int] | None, typer.Option(metavar="N", help="Pass over line N. Repeatable.")
]
Header = Annotated[
    bool | None, typer.Option("--header/--no-header", help="Whether the first row holds names.")
]
Id = Annotated[_Column, typer.Option(metavar="COLUMN", help="Names each row in the outputs.")]
Time = Annotated[_Column, typer.Option(metavar="COLUMN", help="When each row was asked.")]
LabelTime = Annotated[_Column, typer.Option(metavar="COLUMN", help="When its label became known.")]
Calendar = Annotated[
    _Columns,
    typer.Option(metavar="COLUMN", help="Replace dates by hour, weekday and month. Repeatable."),
]
TimeFormat = Annotated[
    str | None,
    typer.Option(metavar="PATTERN", help="Such as %d/%m/%Y; for numbers, a unit such as s."),
]
Sort = Annotated[bool, typer.Option("--sort", help="Put the rows in order of time.")]
Shuffle = Annotated[bool, typer.Option("--shuffle", help="Put the rows in a random order.")]
Drifts = Annotated[
    list[int] | None,
    typer.Option(metavar="ROW", help="Where the file is known to drift. Repeatable."),
]
Task = Annotated[
    str | None,
    typer.Option(
        metavar="classification|regression", help="By default, what the target looks like."
    ),
]
ServedLearner = Annotated[
    str | None, typer.Option(metavar="SPEC", help="For a new file; by default scorecard.")
]
MaxWaiting = Annotated[int, typer.Option(metavar="N", help="The most rows that may await a label.")]
Otherwise = Annotated[
    str | None, typer.Option(metavar="LABEL", help="For a row with no label within the delay.")
]
Sheet = Annotated[str | None, typer.Option(metavar="NAME", help="The sheet of an Excel file.")]
Limit = Annotated[int | None, typer.Option(metavar="N", help="Stop after N rows.")]
Model = Annotated[Path, typer.Argument(help="A model file.")]
ModelOrCard = Annotated[Path, typer.Argument(help="A model file, or a card as JSON.")]
Positive = Annotated[
    str | None, typer.Option(metavar="LABEL", help="The class of interest; by default the rarer.")
]
Costs = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A CSV of truth, decision and cost.")
]


def length(text: object) -> object:
    """Read a whole number as rows, and leave anything else to be checked as a duration."""
    try:
        return int(str(text))
    except ValueError:
        return text


def read_options(context: typer.Context) -> ReadOptions:
    """Gather whichever options for reading a file the command has."""
    from streamrules.readers.options import ReadOptions

    names = {field.name for field in dataclasses.fields(ReadOptions)}
    given = {name: value for name, value in context.params.items() if name in names}
    if not given.get("shuffle"):  # --seed has other uses, which need no file.
        given.pop("seed", None)
    return ReadOptions(**{name: value for name, value in given.items() if value not in ((), [])})


def check_outputs(*paths: Path | None, inputs: tuple[str | Path | None, ...] = ()) -> None:
    """Refuse, before any work is done, an output that cannot or must not be written."""
    taken = {Path(path).resolve() for path in inputs if path}
    for path in filter(None, paths):
        if not path.parent.is_dir():
            raise InputError(f"cannot write {path}: there is no folder {path.parent}")
        if path.is_dir():
            raise InputError(f"cannot write {path}: it is a folder")
        if path.resolve() in taken:
            raise InputError(f"cannot write {path}: this command uses that file for something else")
        taken.add(path.resolve())


def check_plain_csv(path: Path | None) -> None:
    """Refuse a name that promises another format."""
    if path and path.suffix.lower() not in ("", ".csv", ".txt"):
        raise InputError(f"cannot write {path.name}: this output is plain CSV, so name it .csv")
