"""`streamrules experiment`: running a study from its TOML file."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from streamrules.cli.options import flag
from streamrules.errors import InputError, options_as_flags


def experiment(
    file: Annotated[Path, typer.Argument(help="The study, as a TOML file.")],
    jobs: Annotated[int, flag("N", "Processes; -1 uses every core.")] = 1,
    scheduler: Annotated[str | None, flag("ADDRESS", "Run on this Dask cluster.")] = None,
    path: Annotated[
        list[str] | None, flag("NAME=PATH", "Where the file's $NAME is. Repeatable.")
    ] = None,
    output: Annotated[
        Path | None, flag("FOLDER", "By default results/ and the file's name.")
    ] = None,
) -> None:
    """Run learners by streams by seeds, and write tables, curves and ranks."""
    from evaluators.experiments import runner

    pairs = [text.partition("=") for text in path or ()]
    if not all(name and place for name, _, place in pairs):
        raise InputError("--path must be written NAME=PATH")
    paths = {name: Path(place).expanduser() for name, _, place in pairs}
    with options_as_flags(False):  # They are keys in the file.
        study = runner.experiment(
            file, output=output, paths=paths, jobs=jobs, scheduler=scheduler, progress=True
        )
    print(study)
    print(f"Results are in {runner.output_folder(file, output)}", file=sys.stderr)
    for learner, stream, *seed_and_setting, error in study.failures.itertuples(index=False):
        where = ", ".join(map(str, seed_and_setting))
        print(f"failed: {learner} on {stream}, seed {where}: {error}", file=sys.stderr)
    if len(study.failures):
        raise typer.Exit(1)
