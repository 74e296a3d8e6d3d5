"""Options that several commands share, and the checks of their outputs."""

from pathlib import Path
from typing import Annotated

import typer

from streamrules.errors import InputError

DEFAULT_LEARNER = "scorecard"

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
ServedDelay = Annotated[
    str | None, typer.Option(metavar="30d", help="Learn no label before its row is this old.")
]
Limit = Annotated[int | None, typer.Option(metavar="N", help="Stop after N rows.")]
Source = Annotated[str, typer.Argument(help="A file, - for standard input, or a generator.")]
Model = Annotated[Path, typer.Argument(help="A model file.")]
ModelOrCard = Annotated[Path, typer.Argument(help="A model file, or a card as JSON.")]
Positive = Annotated[
    str | None, typer.Option(metavar="LABEL", help="The class of interest; by default the rarer.")
]
Costs = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A CSV of truth, decision and cost.")
]
Report = Annotated[Path | None, typer.Option(metavar="FILE", help="Write an HTML page.")]
Json = Annotated[bool, typer.Option("--json", help="Print the results as JSON.")]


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
