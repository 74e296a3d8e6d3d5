"""One learner on one stream with one seed."""

import contextlib
import copy
import hashlib
import inspect
import itertools
import json
import random
import threading
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from evaluators.experiments import code, provenance
from evaluators.experiments.data import DataFile
from evaluators.experiments.entries import Blueprint, LearnerEntry, StreamEntry
from evaluators.experiments.objects import ObjectSpec, described, reseeded
from evaluators.experiments.records import Record, record_of
from evaluators.scoring.river_metrics import directions_of
from streamrules import plugins
from streamrules.errors import DataWarning, InputError
from streamrules.plugins import Spec, finding
from streamrules.streams.stream import Stream
from streamrules.streams.targets import task_of_stream

_SHARED_GENERATORS = threading.RLock()
_OTHER_WORKER = "the worker has other data, code or library versions than the study began with"


@dataclass(frozen=True)
class Cell:
    learner: LearnerEntry
    stream: StreamEntry
    seed: int
    evaluator: Spec
    setting: str = ""  # Which point of the evaluator's grid this is.
    folders: tuple[Path, ...] = ()  # Where the user's own modules are.

    @property
    def names(self) -> Record:
        names = {"learner": self.learner.name, "stream": self.stream.name, "seed": self.seed}
        return names | ({"setting": self.setting} if self.setting else {})

    @property
    def limit(self) -> int | None:
        return self.evaluator.arguments.get("limit")

    def build_learner(self, task: str | None = None) -> Any:
        blueprint = self.learner.blueprint
        learner = self._made(
            "learner",
            plugins.for_task(blueprint, task) if isinstance(blueprint, Spec) else blueprint,
        )
        if self.learner.discretize is None:
            return learner
        return plugins.build_part("learner", Spec("discretizer", self.learner.discretize)) | learner

    def build_stream(self) -> Any:
        stream = self._made("generator", self.stream.blueprint)
        if self.stream.drifts:
            stream = _with_drifts(stream, self.stream.drifts)
        return stream

    def _made(self, kind: plugins.Kind, blueprint: Blueprint) -> Any:
        if not isinstance(blueprint, Spec):
            return blueprint.for_seed(self.seed)
        # What it makes for itself, such as a default search engine, may want a seed too.
        return reseeded(plugins.build(kind, plugins.seeded(kind, blueprint, self.seed)), self.seed)

    def fingerprint(self) -> str:
        """Digest all that the result depends on: the settings, the data and the code."""
        stream = self.stream
        with finding.looking_in(self.folders):
            parts = [
                _described("learner", self.learner.blueprint),
                _described("evaluator", self.evaluator),
                self._rows_given() or _described("generator", stream.blueprint),
                described([self.seed, self.learner.discretize, stream.drifts]),
            ]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]

    def _rows_given(self) -> str | None:
        """Digest a stream that is made of objects by its rows, once for all its learners."""
        blueprint, known = self.stream.blueprint, self.stream.digests
        parts = blueprint.within() if isinstance(blueprint, Spec) else [blueprint]
        if not any(isinstance(part, ObjectSpec) for part in parts):
            return None
        if (key := (self.seed, self.limit)) not in known:
            with self.surroundings():
                stream = self.build_stream()
                facts = ("drifts", "drift_widths", "class_order", "monotonic_cst")
                stated = [task_of_stream(stream), *(getattr(stream, n, None) for n in facts)]
                known[key] = provenance.digest_of_rows(stream, self.limit) + repr(stated)
        return known[key]

    @contextlib.contextmanager
    def surroundings(self) -> Iterator[None]:
        """Seed the generators that Python and NumPy share, for plugins that draw from those."""
        with (
            _SHARED_GENERATORS,
            finding.looking_in(self.folders),
            warnings.catch_warnings(action="ignore", category=DataWarning),
        ):
            before = random.getstate(), np.random.get_state()  # noqa: NPY002
            random.seed(self.seed)
            np.random.seed(self.seed % 2**32)  # noqa: NPY002
            try:
                yield
            finally:
                random.setstate(before[0])
                np.random.set_state(before[1])  # noqa: NPY002

    def run(self, fingerprint: str) -> Record:
        """Evaluate the cell. A failure becomes part of the record, so that others can go on."""
        try:
            if self.fingerprint() != fingerprint:
                raise InputError(_OTHER_WORKER)
            with self.surroundings():
                record = self._evaluated()
            with self.surroundings():
                origin = self._provenance()
            # The digest of given rows came with the cell, so the fingerprint did not check it.
            if (expected := self._rows_given()) and not expected.startswith(origin["data_sha256"]):
                raise InputError(_OTHER_WORKER)
            return record | {"provenance": origin}
        except Exception as error:
            return {"error": f"{type(error).__name__}: {error}"}

    def _evaluated(self) -> Record:
        evaluate = plugins.find("evaluator", self.evaluator.name)
        options, stream = options_of(self.evaluator, self.seed), self.build_stream()
        learner = self.build_learner(task_of_stream(stream))
        if self.limit and not takes_limit(evaluate):
            options = {name: value for name, value in options.items() if name != "limit"}
            head = itertools.islice(stream, self.limit)
            stream = stream.take(self.limit) if isinstance(stream, Stream) else list(head)
        record = record_of(evaluate(learner, stream, **options), learner)
        return record | {"bigger_is_better": directions_of(options.get("metrics"))}

    def _provenance(self) -> Record:
        blueprint, learner = self.stream.blueprint, self.learner.blueprint
        if isinstance(blueprint, DataFile):
            data = blueprint.digest
        else:
            data = provenance.digest_of_rows(self.build_stream(), self.limit)
        return {
            "learner_spec": self._written("learner", learner),
            "stream_spec": self._written("generator", blueprint),
            "evaluator_spec": self._written("evaluator", self.evaluator),
            "data_sha256": data,
            "code_sha256": code.digest(
                plugins.find("learner", learner.name)
                if isinstance(learner, Spec)
                else learner.maker
            ),
            **provenance.versions(),
        }

    def _written(self, kind: plugins.Kind, blueprint: Blueprint) -> str:
        """Write a blueprint with the seeds that it was given."""
        if isinstance(blueprint, Spec):
            return provenance.written(plugins.seeded(kind, blueprint, self.seed))
        if isinstance(blueprint, DataFile):
            return blueprint.path.name
        return provenance.written(blueprint.for_seed(self.seed))


def options_of(evaluator: Spec, seed: int) -> dict[str, Any]:
    """Return an evaluator's arguments. Each cell has metrics of its own."""
    options = dict(plugins.seeded("evaluator", evaluator, seed).arguments)
    if "metrics" in options:
        options["metrics"] = copy.deepcopy(plugins.build_part("learner", options["metrics"]))
    return options


def takes_limit(evaluate: Any) -> bool:
    parameters = inspect.signature(evaluate).parameters.values()
    return any(own.name == "limit" or own.kind is own.VAR_KEYWORD for own in parameters)


def _with_drifts(stream: Any, drifts: tuple[int, ...]) -> Any:
    stream = copy.copy(stream) if hasattr(stream, "__dict__") else _Rows(stream)
    stream.drifts, stream.drift_widths = drifts, (0,) * len(drifts)
    return stream


class _Rows(list[Any]):
    """A list of rows that can be given attributes."""


def _described(kind: plugins.Kind, blueprint: Blueprint) -> Any:
    if not isinstance(blueprint, Spec):
        return blueprint.fingerprint
    names = [part.name for part in blueprint.within() if isinstance(part, Spec)]
    return [described(blueprint), [_code_digest(kind, name) for name in names]]


def _code_digest(kind: plugins.Kind, name: str) -> str:
    if name.startswith(plugins.MOA):
        return provenance.versions().get("capymoa", "")
    point = plugins.registered(kind).get(name)
    version = point.dist.version if point and point.dist else ""
    return code.digest(plugins.find(kind, name)) + version
