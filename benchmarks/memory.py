"""Peak memory of whole commands, short against long. Needs Linux or macOS."""

import os
import subprocess
import sys

from common import parser

from streamrules.core import plugins


def peak_megabytes(*arguments: str) -> float:
    command = [sys.executable, "-m", "streamrules", "run", *arguments]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(command)}")
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def report(source: str, learner: str, short: int, long: int) -> None:
    # The first run may compile, and is not counted.
    _, low, high = (
        peak_megabytes(source, f"--learner={learner}", f"--limit={n}") for n in (9999, short, long)
    )
    print(
        f"{learner} on {source}: {low:.0f} MB for {short:,} rows, {high:.0f} MB for {long:,} "
        f"({high / low:.2f}x)"
    )


if __name__ == "__main__":
    data = parser(__doc__).parse_args().data
    for learner in sorted({"idra", "vfdr", "scorecard"} & set(plugins.registered("learner"))):
        report("sea:noise=0.1,concept_length=2500000,seed=1", learner, 10**6, 10**7)
        if data:
            report(str(data / "streams/covertype.csv.gz"), learner, 100_000, 581_012)
