"""ScorecardRegressor beside boosting and the regressors of River and MOA.

Each figure is the root mean squared error over the target's deviation, with the first tenth
unscored. MOA's learners need Java and the extra `moa`.
"""

import math
from pathlib import Path

import pandas as pd
from common import parser
from river.datasets import synth

import streamrules
from evaluators import prequential
from streamrules import plugins

LEARNERS = {
    "card": "scorecard_regressor",
    "boosting": "boosting_regressor",
    "River forest": "river:forest.ARFRegressor:seed=1",
    "MOA AMRules": "moa:rules.AMRulesRegressor",
    "MOA forest": "moa:meta.AdaptiveRandomForestRegressor -s 10",
}


def tables(data: Path) -> dict[str, pd.DataFrame]:
    tables = {
        name: pd.read_csv(data / "regression" / f"{name}.csv.gz", keep_default_na=False)[:20_000]
        for name in ("bike", "metro", "power")
    }
    times = pd.to_datetime(tables["metro"].pop("date_time"))
    tables["metro"].insert(0, "hour", times.dt.hour)
    tables["metro"].insert(0, "weekday", times.dt.day_of_week)
    friedman = synth.FriedmanDrift("gra", (7000, 14_000), seed=1).take(20_000)
    return tables | {"Friedman": pd.DataFrame({**x, "y": y} for x, y in friedman)}


def figures(spec: str, table: pd.DataFrame, share_late: float) -> dict[str, float]:
    if spec.startswith("river:"):  # Its linear leaves take no text.
        text = table.select_dtypes(exclude="number")
        table = table.assign(**{name: text[name].factorize()[0] for name in text})
    learner, n = plugins.build("learner", plugins.Spec.parse(spec)), len(table)
    stream = streamrules.read(table, task="regression")
    result = prequential(learner, stream, delay=int(n * share_late), warmup=n // 10)
    error = math.sqrt(1 - result.r2)
    return {"error": error, "coverage": result.coverage, "rows a second": n / result.seconds}


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--learner", action="append", choices=LEARNERS, help="only these")
    options.add_argument("--late", action="append", type=float, help="only these shares")
    arguments = options.parse_args()
    streams = tables(arguments.data)
    figures(LEARNERS["card"], streams["bike"], 0.02)  # To compile.
    for name in arguments.learner or LEARNERS:
        for share in arguments.late or (0, 0.02):
            errors = {
                stream: figures(LEARNERS[name], table, share) for stream, table in streams.items()
            }
            print(
                f"\n{name}, {share:.0%} late\n{pd.DataFrame(errors).round(3).to_string()}",
                flush=True,
            )
