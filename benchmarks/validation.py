"""What validating a card costs beside reading its log, and what it finds in six real logs."""

import json
import subprocess
import sys
import tempfile
from collections import deque
from pathlib import Path

import logs
import numpy as np
import pandas as pd
from common import best_seconds, parser

import streamrules
from evaluators import validate

_SEGMENTS = ["origin", "carrier"]


def leaks(data: Path) -> None:
    for name in logs.NAMES:
        options = json.loads((data / "logs/logs.json").read_text())[name]
        log = pd.read_csv(data / f"logs/{name}.csv.gz")
        card = streamrules.fit_card(streamrules.read(log, **options))
        noisy = 3 * log[options["target"]] + np.random.default_rng(0).normal(size=len(log))
        named = [
            [
                finding.feature
                for finding in validate(card, table).findings
                if finding.kind == "leak"
            ]
            for table in (log, log.assign(added=noisy))
        ]
        print(f"Leaks in {name}: {named[0]}; with a column made from its outcome: {named[1]}")


def megabytes(card: Path, log: Path) -> float:
    return float(subprocess.check_output([sys.executable, __file__, "--alone", card, log]))


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--alone", nargs=2, help="only validate this card on this log")
    if (given := options.parse_args()).alone:
        validate(*given.alone, segment=_SEGMENTS)
        peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
        print(int(peak) / 1024)
        return
    path, log = given.data / "logs/flights.csv.gz", logs.opened(given.data, "flights")
    card = streamrules.fit_card(log)
    reading, validating = best_seconds(
        lambda: deque(log.blocks(), maxlen=0), lambda: validate(card, path, segment=_SEGMENTS)
    )
    print(f"Validating flights takes {validating / reading:.2f} times as long as reading it")
    with tempfile.TemporaryDirectory() as folder:
        card.save(saved := Path(folder, "card.json"))
        table, peaks = pd.read_csv(path), []
        for times in (1, 10):
            larger = table.loc[table.index.repeat(times)].assign(id=range(times * len(table)))
            larger.to_csv(copy := Path(folder, "log.csv"), index=False)
            peaks.append(megabytes(saved, copy))
    print(
        f"It takes {peaks[0]:.0f} MB, and {peaks[1] / peaks[0]:.2f} times that for ten times more"
    )
    leaks(given.data)


if __name__ == "__main__":
    main()
