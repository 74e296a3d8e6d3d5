"""Peak memory of whole commands, short against long. Needs Linux or macOS."""

import sys

from common import parser
from process import run


def peak_megabytes(*arguments: str) -> float:
    return run([sys.executable, "-m", "streamrules", "run", *arguments]).peak_megabytes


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
    for learner in ("scorecard", "idra", "vfdr"):
        report("sea:noise=0.1,concept_length=2500000,seed=1", learner, 10**6, 10**7)
        if data:
            report(str(data / "streams/covertype.csv.gz"), learner, 100_000, 581_012)
