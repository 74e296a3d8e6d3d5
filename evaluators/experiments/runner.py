"""Running the cells of an experiment that are not done yet."""

import contextlib
import json
import os
from collections.abc import Generator, Mapping
from pathlib import Path
from typing import Any

import joblib

from evaluators.experiments.cell import Cell, Record
from evaluators.experiments.plan import read_plan
from evaluators.experiments.study import Study
from evaluators.progress import progress_bar
from streamrules import arguments
from streamrules.errors import InputError, listing, warn
from streamrules.files import write_text

_PathText = str | os.PathLike[str]


def experiment(
    file: _PathText | Mapping[str, Any],
    *,
    output: _PathText | None = None,
    paths: Mapping[str, Any] | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: bool = False,
) -> Study:
    """Run the study in a TOML file, and write its results. docs/experiments.md has the format.

    `Study` has an example.

    Parameters
    ----------
    file
        The file, or its content as a dict. In a dict, a learner or a stream may be an object.
    output
        The folder for the results; by default `results/<name of the file>`, or `results/study`.
        Cells that were finished there, with the same settings, data and code, are not run again.
    paths
        The values of the `$variables` in the file's data paths.
    jobs
        The number of processes; -1 uses every core.
    scheduler
        The address of a Dask scheduler, whose workers run the cells instead.
    progress
        Whether to show a progress bar on a terminal.
    """
    if jobs != -1:
        arguments.whole("jobs", jobs, 1)
    if scheduler is not None and jobs != 1:
        raise InputError("give jobs or a scheduler, not both: a cluster has its own workers")
    plan = read_plan(file if isinstance(file, Mapping) else Path(file), paths or {})
    folder = output_folder(file, output)
    (folder / "cells").mkdir(parents=True, exist_ok=True)
    cells = [(cell.fingerprint(), cell) for cell in plan.cells]
    files = {key: folder / "cells" / f"{key}.json" for key, _ in cells}
    records = {key: record for key, path in files.items() if (record := _read_record(path))}
    todo = {key: cell for key, cell in cells if key not in records}
    with (
        contextlib.closing(_run_cells(todo, jobs, scheduler)) as finished,
        progress_bar(progress, len(todo), f"of {len(todo):,} cells") as advance,
    ):
        for key, record in finished:
            records[key] = record
            if "error" not in record:
                write_text(files[key], json.dumps(record))
            advance(1)
    named = [cell.names | records[key] for key, cell in cells]
    for record in named:
        if record["seed"] != named[0]["seed"]:  # One seed's rules are enough to read.
            record.pop("rules", None)
    study = Study(named, plan.presentation)
    if absent := [m for m in plan.presentation.tables or () if m not in study.measures]:
        warn(f"no cell has a value for {listing(absent)}, which report.tables names")
    study.save(folder)
    for warning in study.warnings:
        warn(warning)
    return study


def output_folder(file: _PathText | Mapping[str, Any], output: _PathText | None) -> Path:
    """Return the folder to which `experiment` writes."""
    name = "study" if isinstance(file, Mapping) else Path(file).stem
    return Path("results", name) if output is None else Path(output)


def _run_cells(
    cells: dict[str, Cell], jobs: int, scheduler: str | None
) -> Generator[tuple[str, Record], None, None]:
    """Yield each cell's fingerprint and record as soon as it is done."""
    folder = Path.cwd() if scheduler is None else None
    with contextlib.ExitStack() as stack:
        backend = None
        if scheduler is not None:
            from evaluators.experiments.cluster import connected

            backend = stack.enter_context(connected(scheduler))
        parallel = joblib.Parallel(
            jobs, backend, return_as="generator_unordered", batch_size=1, pre_dispatch="all"
        )
        yield from parallel(joblib.delayed(_run)(key, cell, folder) for key, cell in cells.items())


def _run(fingerprint: str, cell: Cell, folder: Path | None) -> tuple[str, Record]:
    if folder is not None:
        os.chdir(folder)  # joblib reuses its processes, which stay in the folder they began in.
    return fingerprint, cell.run(fingerprint)


def _read_record(path: Path) -> Record | None:
    """Return a finished cell, or None if its file is absent or damaged."""
    try:
        record: Record = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return record
