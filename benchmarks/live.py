"""`streamrules live` against a loop that only parses and writes the same JSON.

The loop writes the reply of median length each time.

Both read a file and write to a pipe. Start-up, measured on a few lines, is taken off both.
"""

import functools
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from common import best_seconds, parser, table

ECHO = """
import json, sys
first = json.load(open(sys.argv[1]))
for line in sys.stdin.buffer:
    if "x" in json.loads(line):
        sys.stdout.write(json.dumps(first) + "\\n")
        sys.stdout.flush()
"""


def run(folder: Path, source: str, *command: str) -> bytes:
    (folder / "model").unlink(missing_ok=True)
    with (folder / source).open() as lines:
        call = [sys.executable, *command]
        return subprocess.run(call, stdin=lines, capture_output=True, cwd=folder, check=True).stdout


def ratio(name: str, data: Path | None, folder: Path) -> float:
    frame = table(name, data)[:30_000]
    labels = frame.pop(frame.columns[-1]).tolist()
    rows = enumerate(zip(frame.to_dict("records"), labels, strict=True))
    lines = [json.dumps(m) for i, (x, y) in rows for m in ({"id": i, "x": x}, {"id": i, "y": y})]
    (folder / "all").write_text("\n".join(lines))
    (folder / "few").write_text("\n".join(lines[:200]))
    live = ("-m", "streamrules", "live", "model")
    replies = run(folder, "all", *live).splitlines()
    (folder / "reply").write_bytes(sorted(replies, key=len)[len(replies) // 2])
    jobs = [
        functools.partial(run, folder, source, *command)
        for command in (live, ("-c", ECHO, "reply"))
        for source in ("all", "few")
    ]
    ours, our_start, theirs, their_start = best_seconds(*jobs, repeats=2)
    return (theirs - their_start) / (ours - our_start)


if __name__ == "__main__":
    data = parser(__doc__).parse_args().data
    for name in ["SEA noise 10", *(["bank"] if data else [])]:
        with tempfile.TemporaryDirectory() as folder:
            print(f"{name}: {ratio(name, data, Path(folder)):.2f} of the loop's rate (target 0.1)")
