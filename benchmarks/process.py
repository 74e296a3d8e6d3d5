"""The time and peak memory of a command. Needs Linux or macOS.

A child's peak is never less than its parent's size, so this small script stands between them.
"""

import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple


class Process(NamedTuple):
    output: str
    seconds: float
    peak_megabytes: float


def run(command: list[str], folder: Path | None = None, **environment: str) -> Process:
    launcher = [sys.executable, __file__, *command]
    report = subprocess.check_output(launcher, cwd=folder, env=os.environ | environment)
    return Process(*json.loads(report))


if __name__ == "__main__":
    start = time.perf_counter()
    done = subprocess.run(sys.argv[1:], capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if done.returncode:
        sys.exit(done.stderr)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(json.dumps([done.stdout, seconds, peak / (2**20 if sys.platform == "darwin" else 2**10)]))
