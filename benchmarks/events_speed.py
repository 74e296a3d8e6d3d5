"""How the features of events scale, and how fast they are beside Featuretools and in service.

Featuretools needs pandas 2, so --featuretools names the Python of an environment that has it.
"""

import asyncio
import itertools
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import process
from common import parser
from serve import SERVE, rate, running
from store import bodies

import streamrules
from generators import Shop

OURS = """
import sys, time, streamrules
streamrules.read
start = time.perf_counter()
rows = streamrules.read(sys.argv[1], id="id", time="time", label_time="label_time",
                        key="customer_id", events={"lines": sys.argv[2]}).to_frame()
print(time.perf_counter() - start, len(rows.filter(like="_lines_").columns))
"""
THEIRS = """
import sys, time, warnings, featuretools as ft, pandas as pd
warnings.simplefilter("ignore")
start = time.perf_counter()
rows = pd.read_csv(sys.argv[1], parse_dates=["time"])
lines = pd.read_csv(sys.argv[2], parse_dates=["time"]).drop(columns=["invoice", "stock_code"])
lines["occasion"] = lines.time.astype("int64")
types = dict.fromkeys(["kind", "occasion"], "Categorical")
shop = ft.EntitySet().add_dataframe(lines, "lines", "line", time_index="time",
                                    logical_types=types, make_index=True)
shop.normalize_dataframe("lines", "customers", "customer_id")
shop.add_interesting_values(dataframe_name="lines", values={"kind": list(lines.kind.unique())})
shop.add_last_time_indexes()
n_features, only_occasions = 0, {"num_unique": {"include_columns": {"lines": ["occasion"]}}}
for window in ("7d", "30d", "90d", "365d", None):
    spans = [] if window else ["time_since_last", "time_since_first", "last"]
    table, _ = ft.dfs(entityset=shop, target_dataframe_name="customers", max_depth=1,
                      cutoff_time=rows[["customer_id", "time"]], training_window=window,
                      agg_primitives=["count", "sum", "mean", "num_unique", *spans],
                      trans_primitives=[], where_primitives=["count", *spans[:1]],
                      primitive_options=only_occasions, include_cutoff_time=False)
    n_features += len(table.columns)
print(time.perf_counter() - start, n_features)
"""


def beside_featuretools(task: Path, python: str) -> str:
    files = [str(task / "decisions.csv.gz"), str(task / "lines.csv.gz")]
    rounds = [
        [
            process.run([program, "-c", script, *files]).output.split()
            for program, script in ((sys.executable, OURS), (python, THEIRS))
        ]
        for _ in range(3)
    ]
    (ours, n_ours), (theirs, n_theirs) = np.array(rounds, float).min(axis=0)
    return (
        f"{n_ours:.0f} features in {ours:.2f} s; Featuretools has {n_theirs:.0f} in {theirs:.1f} s"
        f", which is {theirs / ours:.0f} times as long"
    )


def write_task(folder: Path, n_events: int) -> list[str]:
    """Write unordered events with the columns of retail_churn, and a row for every twentieth."""
    random, start = np.random.default_rng(0), np.datetime64("2024-01-01T00:00:00")
    paths = [folder / f"{name}{n_events}.csv" for name in ("rows", "lines")]
    for done in range(0, n_events, size := min(n_events, 1_000_000)):
        quantity, price = random.integers(1, 20, size), random.lognormal(1, 1, size).round(2)
        lines = {
            "customer_id": random.integers(n_events // 100, size=size),
            "time": start + random.integers(700 * 86_400, size=size),
            "invoice": [f"A{n}" for n in range(done, done + size)],
            "quantity": quantity,
            "unit_price": price,
            "kind": random.choice(["purchase", "cancellation"], size, p=[0.95, 0.05]),
            "amount": (quantity * price).round(2),
        }
        pd.DataFrame(lines).to_csv(paths[1], mode="a", header=not done, index=False)
    times = np.sort(start + random.integers(700 * 86_400, size=n_events // 20))
    rows = {"id": range(len(times)), "time": times, "label_time": times}
    rows["customer_id"] = random.integers(n_events // 100, size=len(times))
    pd.DataFrame(rows | {"y": random.integers(2, size=len(times))}).to_csv(paths[0], index=False)
    return list(map(str, paths))


def growth(folder: Path) -> str:
    script = OURS.replace(".to_frame()", "\nfor block in rows.blocks(): pass")
    script = script.replace('len(rows.filter(like="_lines_").columns)', "len(block.columns)")
    figures = {}
    for n_events in (200_000, 2_000_000, 20_000_000):
        command = [sys.executable, "-c", script, *write_task(folder, n_events)]
        runs = [process.run(command) for _ in range(2)]
        seconds = min(float(run.output.split()[0]) for run in runs)
        figures[f"{n_events:,}"] = {"seconds": seconds, "peak MB": runs[0].peak_megabytes}
    table = pd.DataFrame(figures).T
    return table.assign(ratio=table.seconds / table.seconds.shift()).round(1).to_string()


def in_service(folder: Path) -> str:
    """Serve a card with events and one with history, on the same customers."""
    lines = Shop(customers=5000, seed=1).to_frame()
    rows = streamrules.snapshots(
        lines, key="customer", time="time", every="month", active="180d", horizon="90d"
    )
    lines.to_csv(folder / "lines.csv", index=False)
    rows.to_csv(folder / "rows.csv", index=False)
    log = {"id": "id", "time": "time", "label_time": "label_time"}
    ways = {
        "events": ({"key": "customer", "events": folder / "lines.csv"}, "--events", "lines.csv"),
        "history": ({"history": "customer", "drop": "customer"}, "--past", "rows.csv"),
    }
    today = [{"customer": n, "time": "2025-12-31"} for n in rows.customer.unique().tolist()]
    rates, ids = {}, itertools.count(len(rows) + 1)
    for name, (options, *flags) in ways.items():
        streamrules.fit_card(streamrules.read(rows, **log, **options)).save(folder / f"{name}.json")
        command = *SERVE, f"{name}.json", "--store", f"{name}.db", *flags
        with running(str(folder), *command) as (_, port):
            for size in (1, 1000):
                sent = bodies(today, size, ids).__next__
                first, *later = (size * asyncio.run(rate(port, sent)) for _ in range(4))
                rates[name, f"{size} at first"], rates[name, f"{size} later"] = (
                    first,
                    statistics.median(later),
                )
    table = pd.Series(rates).unstack(0)
    table["ratio"] = table.events / table.history
    return f"rows a second, by rows a request\n{table.round(2)}"


def main() -> None:
    command = parser(__doc__)
    command.add_argument("--featuretools", metavar="PYTHON")
    command.add_argument("--only", choices=["growth", "service"])
    options = command.parse_args()
    if options.featuretools:
        print(beside_featuretools(options.data / "events" / "retail_churn", options.featuretools))
        return
    for name, measure in {"growth": growth, "service": in_service}.items():
        if options.only in (None, name):
            with tempfile.TemporaryDirectory() as folder:
                print(measure(Path(folder)))


if __name__ == "__main__":
    main()
