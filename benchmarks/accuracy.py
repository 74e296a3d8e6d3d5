"""Accuracy of Scorecard and VFDR, test then train over all rows.

With --forest, also the probabilities of River's ARFClassifier, which takes minutes.
With --idra, IDRA's two fallbacks and its other options instead, after the first 600 rows.
"""

from pathlib import Path

import pandas as pd
from common import REAL, SEA_SCENARIOS, parser, table
from river import forest
from river.datasets import synth

import streamrules
from evaluators import compare, prequential


def accuracies(frame: pd.DataFrame) -> dict[str, float]:
    stream = streamrules.read(frame)
    learners = {
        "Scorecard": streamrules.Scorecard(),
        "VFDR": streamrules.VFDR(),
        "VFDR, adaptive": streamrules.VFDR(adaptive=True),
        "VFDR, majority": streamrules.VFDR(rule_prediction="majority"),
    }
    results = compare(learners, stream)
    late = prequential(streamrules.Scorecard(), stream, delay=48)
    return {
        **{name: 100 * result.accuracy for name, result in results.items()},
        "Scorecard, delay 48": 100 * late.accuracy,
        "no change, delay 48": 100 * late.baselines["no_change"],
    }


def probabilities(frame: pd.DataFrame) -> dict[str, float]:
    rival = forest.ARFClassifier(seed=1, nominal_attributes=list(frame.select_dtypes("str")))
    learners = {"Scorecard": streamrules.Scorecard(), "ARF": rival}
    results = compare(learners, streamrules.read(frame), limit=10_000)
    return {
        f"{name} {measure}": getattr(result, measure)
        for measure in ("log_loss", "calibration_error")
        for name, result in results.items()
    }


def idra_streams(data: Path | None) -> dict[str, object]:
    generated = {
        "Hyperplane": synth.Hyperplane(seed=1),
        "Waveform": synth.Waveform(seed=1),
        "Agrawal": synth.Agrawal(2, seed=1),
    }
    seas = ("SEA noise 10", "SEA mislabel 10", "SEA high impact")
    files = {name: data / "streams" / f"{name}.csv.gz" for name in REAL} if data else {}
    return {
        **{name: streamrules.read(table(name)) for name in seas},
        **{name: list(stream.take(20_000)) for name, stream in generated.items()},
        **{name: streamrules.read(path) for name, path in files.items()},
    }


def idra_accuracies(stream: object) -> dict[str, float]:
    learners = {
        "majority": streamrules.IDRA(fallback="majority"),
        "general": streamrules.IDRA(),
        "fading 0.7": streamrules.IDRA(fading=0.7),
        "window 3,000": streamrules.IDRA(window=3000),
        **{name: streamrules.IDRA(select=name) for name in ("confidence", "entropy", "all")},
    }
    results = compare(learners, stream, warmup=600)
    return {name: 100 * result.accuracy for name, result in results.items()}


def print_idra(data: Path | None) -> None:
    rows = {name: idra_accuracies(stream) for name, stream in idra_streams(data).items()}
    figures = pd.DataFrame(rows).T
    figures.loc["Mean"] = figures.mean()
    print(figures.round(1).to_string())


def print_others(data: Path | None, with_forest: bool) -> None:
    names = [*(REAL if data else ()), "Agrawal", "Agrawal, categories", *SEA_SCENARIOS]
    if with_forest:
        names = [
            name for name in ("electricity", "bank", "insects", "SEA noise 10") if name in names
        ]
    measure = probabilities if with_forest else accuracies
    rows = {name: measure(table(name, data)) for name in names}
    print(pd.DataFrame(rows).T.round(3 if with_forest else 2).to_string())


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--forest", action="store_true")
    options.add_argument("--idra", action="store_true")
    arguments = options.parse_args()
    if arguments.idra:
        print_idra(arguments.data)
    else:
        print_others(arguments.data, arguments.forest)
