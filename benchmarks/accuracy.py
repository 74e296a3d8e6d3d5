"""Accuracy of Scorecard and VFDR, test then train over all rows.

With --forest, also the probabilities of River's ARFClassifier, which takes minutes.
"""

import pandas as pd
from common import REAL, SEA_SCENARIOS, parser, table
from river import forest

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


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--forest", action="store_true")
    arguments = options.parse_args()
    names = [*(REAL if arguments.data else ()), "Agrawal", "Agrawal, categories", *SEA_SCENARIOS]
    if arguments.forest:
        names = [
            name for name in ("electricity", "bank", "insects", "SEA noise 10") if name in names
        ]
    measure = probabilities if arguments.forest else accuracies
    rows = {name: measure(table(name, arguments.data)) for name in names}
    print(pd.DataFrame(rows).T.round(3 if arguments.forest else 2).to_string())
