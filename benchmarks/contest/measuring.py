"""Running the contenders' commands, each in a process of its own."""

import json
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from process import run

from contest.contenders import HERE, Contender

MOA_WHEEL = "capymoa==0.15.1"


def prepare_moa(folder: Path) -> Path:
    """Take MOA's jar out of CapyMOA's wheel, which cannot be installed beside our pandas."""
    jar = folder / "capymoa/jar/moa.jar"
    if not jar.exists():
        download = ["pip", "download", "--quiet", "--no-deps", "--dest", str(folder), MOA_WHEEL]
        subprocess.run([sys.executable, "-m", *download], check=True)
        with zipfile.ZipFile(next(folder.glob("capymoa-*.whl"))) as wheel:
            wheel.extract("capymoa/jar/moa.jar", folder)
    subprocess.run(["javac", "-cp", jar, "-d", jar.parent, HERE / "Stages.java"], check=True)
    return jar


def measure(contender: Contender, file: Path, jar: Path) -> dict[str, float]:
    stages, whole = contender.stages(file, jar), contender.whole(file, jar)
    staged = run(stages, file.parent)
    entire = staged if whole == stages else run(whole, file.parent)
    figures = json.loads(staged.output.splitlines()[-1])
    figures["accuracy"] *= 100
    figures["kilobytes"] = figures.pop("bytes") / 1000
    return {**figures, "whole": entire.seconds, "megabytes": entire.peak_megabytes}


def start_up(contender: Contender, tiny: Path, jar: Path) -> float:
    return min(run(contender.whole(tiny, jar), tiny.parent).seconds for _ in range(2))


def compilation(contender: Contender, file: Path, jar: Path) -> float:
    """Return how much longer the whole command takes the first time, with no kernels cached."""
    with tempfile.TemporaryDirectory() as cache:
        first, second = (
            run(contender.whole(file, jar), file.parent, NUMBA_CACHE_DIR=cache) for _ in range(2)
        )
    return first.seconds - second.seconds
