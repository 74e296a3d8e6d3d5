"""Running the contenders' commands, each in a process of its own."""

import json
import tempfile
from pathlib import Path

from process import run

from contest import moa
from contest.contenders import Contender


def measure(contender: Contender, file: Path, jar: Path, with_whole: bool) -> dict[str, float]:
    stages, whole = contender.stages(file, jar), contender.whole(file, jar)
    staged = run(stages, file.parent)
    figures = json.loads(staged.output.splitlines()[-1])
    figures["accuracy"] *= 100
    figures["kilobytes"] = figures.pop("bytes") / 1000
    if with_whole:
        entire = staged if whole == stages else run(whole, file.parent)
        figures |= {"whole": entire.seconds, "megabytes": entire.peak_megabytes}
    file.with_name(moa.LOG).unlink(missing_ok=True)
    return figures


def start_up(contender: Contender, tiny: Path, jar: Path) -> float:
    return min(run(contender.whole(tiny, jar), tiny.parent).seconds for _ in range(2))


def compilation(contender: Contender, file: Path, jar: Path) -> float:
    """Return how much longer the whole command takes the first time, with no kernels cached."""
    with tempfile.TemporaryDirectory() as cache:
        first, second = (
            run(contender.whole(file, jar), file.parent, NUMBA_CACHE_DIR=cache) for _ in range(2)
        )
    return first.seconds - second.seconds
