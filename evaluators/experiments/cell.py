"""A cell of a study: one learner on one stream with one seed, and the record of how it did."""

import contextlib
import copy
import hashlib
import inspect
import json
import random
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evaluators.experiments import blueprints, provenance
from evaluators.experiments.blueprints import Blueprint, DataFile, ObjectSpec
from evaluators.experiments.presentation import CURVES, Point, in_words
from evaluators.folds import Folds
from evaluators.results import Evaluation
from evaluators.scoring.drifts import mean_recovery
from evaluators.scoring.river_metrics import directions_of
from streamrules import plugins, seeds
from streamrules.base.inspection import count_bytes, count_parts, rules_of
from streamrules.data.block import Example
from streamrules.errors import DataWarning, InputError
from streamrules.plugins import Spec
from streamrules.streams.stream import Stream, limited
from streamrules.streams.targets import task_of_stream

Record = dict[str, Any]
"""A cell as JSON: its `names`, then `measures`, `curve`, `provenance` and so on, or an `error`."""
_MOST_RULES = 200
_SHARED_GENERATORS = threading.RLock()
_OTHER_WORKER = "the worker has other data, code or library versions than the study began with"


@dataclass(frozen=True)
class LearnerEntry:
    """One of a study's learners."""

    name: str
    blueprint: Spec | ObjectSpec
    discretize: dict[str, Any] | None
    point: Point


@dataclass(frozen=True)
class StreamEntry:
    """One of a study's streams."""

    name: str
    blueprint: Blueprint
    options: Mapping[str, Any]  # For the evaluator, on this stream alone.
    drifts: tuple[int, ...]
    digests: dict[tuple[int, int | None], str] = field(default_factory=dict)  # By seed and limit.


@dataclass(frozen=True)
class Cell:
    """One run of a study. It holds all that a worker needs for it."""

    learner: LearnerEntry
    stream: StreamEntry
    seed: int
    evaluator: Spec
    setting: Point  # Of the evaluator's grid.
    folders: tuple[Path, ...]  # Where the user's modules are.

    @property
    def names(self) -> Record:
        """Where the cell stands in its study. Cells that differ only in this share a result."""
        names = {"learner": self.learner.name, "stream": self.stream.name, "seed": self.seed}
        names |= {"setting": in_words(self.setting)} if self.setting else {}
        return names | {"learner_point": self.learner.point, "setting_point": self.setting}

    @property
    def limit(self) -> int | None:
        """The most rows that are evaluated."""
        return self.evaluator.arguments.get("limit")

    def build_learner(self, task: str | None) -> Any:
        """Make the learner, untrained."""
        blueprint = plugins.for_task(self.learner.blueprint, task)
        learner = blueprints.make("learner", blueprint, self.seed)
        if self.learner.discretize is None:
            return learner
        return plugins.build_part("learner", Spec("discretizer", self.learner.discretize)) | learner

    def build_stream(self) -> Iterable[Example]:
        """Make the stream, with any drifts that its entry states."""
        stream: Iterable[Example] = blueprints.make("generator", self.stream.blueprint, self.seed)
        if drifts := self.stream.drifts:
            stream = copy.copy(stream) if hasattr(stream, "__dict__") else _RowList(stream)
            for name, rows in (("drifts", drifts), ("drift_widths", (0,) * len(drifts))):
                setattr(stream, name, rows)
        return stream

    def fingerprint(self) -> str:
        """Digest all that the result depends on: the settings, the data and the code."""
        with plugins.looking_in(self.folders):
            parts = [
                blueprints.fingerprint_of("learner", self.learner.blueprint),
                blueprints.fingerprint_of("evaluator", self.evaluator),
                self._digest_of_objects()
                or blueprints.fingerprint_of("generator", self.stream.blueprint),
                blueprints.described([self.seed, self.learner.discretize, self.stream.drifts]),
            ]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]

    def _digest_of_objects(self) -> str | None:
        """Digest a stream that is made of objects by its rows, once for all its learners."""
        if not any(blueprints.parts_of(self.stream.blueprint, ObjectSpec)):
            return None
        digests, key = self.stream.digests, (self.seed, self.limit)
        if key not in digests:
            with self.surroundings():
                stream = self.build_stream()
                facts = ("drifts", "drift_widths", "class_order", "monotonic_cst")
                stated = [task_of_stream(stream), *(getattr(stream, n, None) for n in facts)]
                digests[key] = provenance.digest_of_rows(stream, self.limit) + repr(stated)
        return digests[key]

    def digest_of_rows(self, limit: int | None) -> str:
        """Make the stream anew, and hash its first rows."""
        with self.surroundings():
            return provenance.digest_of_rows(self.build_stream(), limit)

    @contextlib.contextmanager
    def surroundings(self) -> Iterator[None]:
        """Find the user's modules, and seed the generators that `random` and NumPy share."""
        with (
            _SHARED_GENERATORS,
            plugins.looking_in(self.folders),
            warnings.catch_warnings(action="ignore", category=DataWarning),
        ):
            python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
            random.seed(self.seed)
            np.random.seed(self.seed % 2**32)  # noqa: NPY002
            try:
                yield
            finally:
                random.setstate(python_state)
                np.random.set_state(numpy_state)  # noqa: NPY002

    def run(self, fingerprint: str) -> Record:
        """Evaluate the cell. A failure becomes part of the record, so that others can go on."""
        try:
            if self.fingerprint() != fingerprint:
                raise InputError(_OTHER_WORKER)
            with self.surroundings():
                record = self._evaluate()
            with self.surroundings():
                origin = self._provenance()
            # This digest was pickled with the cell, so the fingerprint did not test these rows.
            expected = self._digest_of_objects()
            if expected and not expected.startswith(origin["data_sha256"]):
                raise InputError(_OTHER_WORKER)
            return record | {"provenance": origin}
        except Exception as error:
            return {"error": f"{type(error).__name__}: {error}"}

    def _evaluate(self) -> Record:
        evaluate = plugins.find("evaluator", self.evaluator.name)
        options = options_of(self.evaluator, self.seed)
        stream = self.build_stream()
        learner = self.build_learner(task_of_stream(stream))
        if self.limit and not takes_limit(evaluate):
            del options["limit"]
            head = limited(stream, self.limit)
            stream = head if isinstance(head, Stream) else list(head)
        record = _record_of(evaluate(learner, stream, **options), learner)
        return record | {"bigger_is_better": directions_of(options.get("metrics"))}

    def _provenance(self) -> dict[str, str]:
        learner, stream = self.learner.blueprint, self.stream.blueprint
        digest = stream.digest if isinstance(stream, DataFile) else self.digest_of_rows(self.limit)
        return {
            "learner_spec": blueprints.written("learner", learner, self.seed),
            "stream_spec": blueprints.written("generator", stream, self.seed),
            "evaluator_spec": blueprints.written("evaluator", self.evaluator, self.seed),
            "data_sha256": digest,
            "code_sha256": provenance.digest_of_code(blueprints.factory_of("learner", learner)),
            **provenance.versions(),
        }


class _RowList(list[Example]):
    """A list of rows that can be given attributes."""


def options_of(evaluator: Spec, seed: int) -> dict[str, Any]:
    """Return an evaluator's arguments, with fresh copies of any metrics."""
    options = dict(seeds.seeded("evaluator", evaluator, seed).arguments)
    if "metrics" in options:
        options["metrics"] = copy.deepcopy(plugins.build_part("learner", options["metrics"]))
    return options


def takes_limit(evaluate: plugins.Factory) -> bool:
    """Tell whether an evaluator can stop early by itself."""
    parameters = inspect.signature(evaluate).parameters.values()
    return any(p.name == "limit" or p.kind is p.VAR_KEYWORD for p in parameters)


def _record_of(result: Any, learner: object) -> Record:
    """Keep what a study needs of any evaluator's result. Only `table()` is required of it."""
    measures = result.table().mean(numeric_only=True).dropna().to_dict()
    record: Record = {"measures": measures}
    if isinstance(result, Evaluation):  # Other evaluators may train only copies of the learner.
        sizes = {"size": count_parts(learner), "memory": count_bytes(learner)}
        measures |= {name: float(size) for name, size in sizes.items() if size is not None}
        record |= {"alarms": result.alarms} if result.has_detector else {}
        if (rules := rules_of(learner)) is not None:
            record["rules"] = rules.to_text(_MOST_RULES)
    if isinstance(result, Evaluation | Folds):
        record |= {"spans": result.spans, "told_horizon": result.told_horizon}
    if isinstance(windows := getattr(result, "windows", None), pd.DataFrame):
        if (cumulative := windows.get("cumulative_accuracy")) is not None:
            measures["mean_cumulative_accuracy"] = float(cumulative.mean())
            measures["cumulative_range"] = float(cumulative.max() - cumulative.min())
        record["curve"] = windows.filter(["row", *CURVES]).to_dict("list")
        if (times := windows.get("time")) is not None:
            is_date = times.dtype.kind == "M"
            record["curve"]["time"] = (times.map(str) if is_date else times).tolist()
    if getattr(result, "unanswered", -1) == getattr(result, "rows", None) != 0:
        raise InputError("no row was answered, as no label was learned in time; shorten the delay")
    messages, warmup = list(getattr(result, "warnings", ())), getattr(learner, "warmup", 0)
    if isinstance(warmup, int) and getattr(result, "rows_read", warmup) < warmup:
        messages.append(f"it ends within {type(learner).__name__}'s warmup of {warmup:,} rows")
    if messages:
        record["warnings"] = messages
    if isinstance(recovery := getattr(result, "recovery", None), pd.DataFrame):
        record["recovery"] = recovery.to_dict("list")
        if record.get("spans"):
            measures |= mean_recovery(recovery, result.spans, result.rows_read)
    return record
