"""One learner on one stream with one seed."""

import hashlib
import json
import warnings
from dataclasses import dataclass
from typing import Any

import pandas as pd

from evaluators.experiments import code
from evaluators.experiments.data import DataFile
from evaluators.scoring.measures import RARE_CLASS
from streamrules.core import plugins
from streamrules.core.plugins import Spec
from streamrules.core.training.targets import task_of_stream
from streamrules.errors import DataWarning, InputError

Record = dict[str, Any]
"""What is kept of a cell: its names, then `measures`, `curve` and `recovery`, or an `error`."""
CURVES = (
    "accuracy",
    "cumulative_accuracy",
    "log_loss",
    "auc",
    *RARE_CLASS,
    "rmse",
    "mae",
    "r2",
    "coverage",
)


@dataclass(frozen=True)
class Cell:
    learner_name: str
    stream_name: str
    seed: int
    learner: Spec
    discretize: dict[str, Any] | None
    stream: Spec | DataFile
    evaluator: Spec

    @property
    def names(self) -> Record:
        return {"learner": self.learner_name, "stream": self.stream_name, "seed": self.seed}

    def build_learner(self, task: str | None = None) -> Any:
        spec = plugins.for_task(self.learner, task)
        learner = plugins.build("learner", plugins.seeded("learner", spec, self.seed))
        if self.discretize is None:
            return learner
        from streamrules.wrappers.discretizer import Discretizer

        plugins.check_arguments(Discretizer, Spec("discretize", self.discretize))
        return Discretizer(**self.discretize) | learner

    def build_stream(self) -> Any:
        if isinstance(self.stream, DataFile):
            return self.stream.open(self.seed)
        return plugins.build("generator", plugins.seeded("generator", self.stream, self.seed))

    def fingerprint(self) -> str:
        """Digest all that the result depends on: the settings, the data and the code."""
        specs: list[tuple[plugins.Kind, Spec]] = [
            ("learner", self.learner),
            ("evaluator", self.evaluator),
        ]
        if isinstance(self.stream, Spec):
            specs.append(("generator", self.stream))
        data = self.stream if isinstance(self.stream, Spec) else self.stream.fingerprint
        digests = [_code_digest(kind, spec.name) for kind, spec in specs]
        parts = [self.seed, self.learner, self.discretize, data, self.evaluator, digests]
        return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:32]

    def run(self, fingerprint: str) -> Record:
        """Evaluate the cell. A failure becomes part of the record, so that others can go on."""
        try:
            if self.fingerprint() != fingerprint:
                raise InputError(
                    "the worker has other data, code or library versions than the study began with"
                )
            evaluate = plugins.find("evaluator", self.evaluator.name)
            options = plugins.seeded("evaluator", self.evaluator, self.seed).arguments
            with warnings.catch_warnings(action="ignore", category=DataWarning):
                stream = self.build_stream()
                learner = self.build_learner(task_of_stream(stream))
                return _record(evaluate(learner, stream, **options))
        except Exception as error:
            return {"error": f"{type(error).__name__}: {error}"}


def _record(result: Any) -> Record:
    record: Record = {"measures": result.table().mean(numeric_only=True).dropna().to_dict()}
    if isinstance(windows := getattr(result, "windows", None), pd.DataFrame):
        if (cumulative := windows.get("cumulative_accuracy")) is not None:
            record["measures"]["mean_cumulative_accuracy"] = float(cumulative.mean())
            record["measures"]["cumulative_range"] = float(cumulative.max() - cumulative.min())
        record["curve"] = windows.filter(["row", *CURVES]).to_dict("list")
        if "time" in windows:
            times = windows["time"]
            record["curve"]["time"] = (
                times.map(str) if times.dtype.kind == "M" else times
            ).tolist()
    if found := getattr(result, "warnings", None):
        record["warnings"] = list(found)
    if isinstance(recovery := getattr(result, "recovery", None), pd.DataFrame):
        record["recovery"] = recovery.to_dict("list")
    return record


def _code_digest(kind: plugins.Kind, name: str) -> str:
    point = plugins.registered(kind).get(name)
    return code.digest(plugins.find(kind, name)) + (
        point.dist.version if point and point.dist else ""
    )
