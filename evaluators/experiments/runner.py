"""Running the cells of an experiment that are not done yet."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evaluators.experiments.cell import Cell, Record
from evaluators.experiments.plan import read_plan
from evaluators.experiments.study import Study
from evaluators.progress import progress_bar
from streamrules.core import arguments
from streamrules.core.files import write_text


def experiment(
    file: str | os.PathLike[str],
    *,
    output: str | os.PathLike[str] | None = None,
    paths: Mapping[str, Any] | None = None,
    jobs: int = 1,
    progress: bool = False,
) -> Study:
    """Run the study in a TOML file, and write its results. docs/experiments.md has the format.

    Parameters
    ----------
    output
        The folder for the results; by default `results/<name of the file>`. Cells that were
        finished there, with the same settings, data and code, are not run again.
    paths
        The values of the `$variables` in the file's data paths.
    jobs
        The number of processes; -1 uses every core.
    progress
        Whether to show a progress bar on a terminal.
    """
    import joblib

    if jobs != -1:
        arguments.whole("jobs", jobs, 1)
    plan = read_plan(Path(file), paths or {})
    folder = output_folder(file, output)
    (folder / "cells").mkdir(parents=True, exist_ok=True)
    files = [folder / "cells" / f"{cell.fingerprint()}.json" for cell in plan.cells]
    records = {path: record for path in files if (record := _finished(path))}
    todo = {path: cell for path, cell in zip(files, plan.cells, strict=True) if path not in records}
    parallel = joblib.Parallel(jobs, return_as="generator_unordered", batch_size=1)
    with progress_bar(progress, len(todo), f"of {len(todo):,} cells") as advance:
        for path, record in parallel(joblib.delayed(_run)(*item) for item in todo.items()):
            records[path] = record
            if "error" not in record:
                write_text(path, json.dumps(record))
            advance(1)
    named = [{**cell.names, **records[path]} for path, cell in zip(files, plan.cells, strict=True)]
    study = Study(named, plan.presentation)
    study.save(folder)
    return study


def output_folder(file: str | os.PathLike[str], output: str | os.PathLike[str] | None) -> Path:
    return Path("results", Path(file).stem) if output is None else Path(output)


def _run(path: Path, cell: Cell) -> tuple[Path, Record]:
    return path, cell.run()


def _finished(path: Path) -> Record | None:
    try:
        record: Record = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return record
