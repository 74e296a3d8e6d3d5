"""Our learners beside MOA's and River's, on one core: accuracy, size, speed, start-up and memory.

Needs Linux or macOS, and a JDK. MOA's jar is downloaded from PyPI into the output folder.
"""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from common import REAL, SYNTHETIC, parser, table
from contest import measuring, moa, reporting
from contest.contenders import CONTENDERS, Moa, Ours

import streamrules
from streamrules.readers.writing import write

START_UP_ROWS = 10


def arff(frame: pd.DataFrame, path: Path) -> Path:
    """Every side reads this same file."""
    write(streamrules.read(frame), path)
    return path


def contest(
    learners: list[str], files: dict[str, tuple[Path, int]], jar: Path, whole: list[str]
) -> Iterator[dict]:
    for stream, (file, rows) in files.items():
        for learner in learners:
            figures = measuring.measure(CONTENDERS[learner], file, jar, stream in whole)
            rate = rows / figures["learning"]
            print(f"{learner} on {stream}: {rate:,.0f} rows a second", file=sys.stderr)
            yield {"learner": learner, "stream": stream, "rows": rows, "rate": rate, **figures}


def fixed_costs(learners: list[str], folder: Path, jar: Path) -> pd.DataFrame:
    sea = table(SYNTHETIC[0])
    tiny, short = (arff(sea[:rows], folder / f"{rows}.arff") for rows in (START_UP_ROWS, 5000))
    costs = {}
    for name in learners:
        contender = CONTENDERS[name]
        costs[name] = {"start-up": measuring.start_up(contender, tiny, jar)}
        if isinstance(contender, Ours):
            costs[name]["compilation"] = measuring.compilation(contender, short, jar)
    return pd.DataFrame(costs).T


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--learner", action="append", choices=CONTENDERS, help="only these")
    options.add_argument(
        "--whole",
        action="append",
        choices=("SEA", "Agrawal", *REAL),
        help="time the whole command only on these streams",
    )
    options.add_argument("--rows", type=int, help="at most this many of each stream")
    options.add_argument("--output", type=Path, default=Path("results/against_moa"))
    arguments = options.parse_args()
    learners, folder = arguments.learner or list(CONTENDERS), arguments.output.resolve()
    needs_moa = any(isinstance(CONTENDERS[name], Moa) for name in learners)
    if needs_moa and not shutil.which("javac"):
        options.error("MOA needs a Java development kit, and javac is not on the PATH")
    folder.mkdir(parents=True, exist_ok=True)
    jar = moa.prepare(folder) if needs_moa else Path()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    files = {}
    for name in (*SYNTHETIC, *(REAL if arguments.data else ())):
        frame, short_name = table(name, arguments.data)[: arguments.rows], name.split()[0]
        files[short_name] = arff(frame, folder / f"{short_name}.arff"), len(frame)
    lines = []
    for line in contest(learners, files, jar, arguments.whole or list(files)):
        lines.append(line)
        (figures := pd.DataFrame(lines)).to_csv(folder / "figures.csv", index=False)
    reporting.chart(figures, folder / "accuracy-speed.png")
    print(reporting.tables(figures), end="\n\nFixed costs, seconds\n", flush=True)
    print(fixed_costs(learners, folder, jar).to_string(float_format="{:.1f}".format, na_rep=""))


if __name__ == "__main__":
    main()
