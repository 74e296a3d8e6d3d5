"""The specs, files and objects from which a study makes a learner or a stream for each seed."""

import copy
import functools
import hashlib
import inspect
import itertools
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from river.base import Base

from evaluators.experiments import provenance
from streamrules import arguments, plugins, seeds
from streamrules.data.block import Block, as_categorical, not_missing
from streamrules.data.tables import series_from
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, unknown
from streamrules.ordinal import ordering
from streamrules.ordinal.scales import Scale, balanced_classes, grades_of
from streamrules.plugins import Spec
from streamrules.readers.formats.paths import Files, files_of
from streamrules.readers.options import COMPANIONS, ReadOptions
from streamrules.readers.read import TableStream
from streamrules.readers.settling import Expected
from streamrules.readers.table import Kind
from streamrules.streams.stream import Held, Stream
from streamrules.streams.targets import CLASSIFICATION, REGRESSION

_PLAIN = (str, int, float, type(None))


@dataclass(frozen=True)
class DataFile:
    """A file, the options for reading it, and how its rows are then prepared."""

    path: Files
    options: ReadOptions
    shuffle: bool = False
    drop_incomplete: bool = False
    categories: dict[str, list[object]] = field(default_factory=dict)
    target_bins: int | None = None
    class_order: ordering.OrderSetting = None
    monotonic_cst: ordering.DirectionsSetting = None

    def for_seed(self, seed: int) -> Stream:
        """Open the file. The seed decides how it is shuffled."""
        kinds: dict[FeatureName, Kind] = dict.fromkeys(self.categories, Kind.CATEGORY)
        expected = Expected(kinds, task=REGRESSION if self.target_bins else None)
        stream: Stream = TableStream(self.path, self.options, expected)
        if self.shuffle or self.drop_incomplete or self.categories or self.target_bins is not None:
            source = stream
            stream = Held([self._prepared(Block.join(list(source.blocks())), seed)])
            stream.known_task = CLASSIFICATION if self.target_bins else source.known_task
            stream.recipe = source.recipe
            stream.drifts, stream.drift_widths = source.drifts, source.drift_widths
        stream.class_order, stream.monotonic_cst = self.class_order, self.monotonic_cst
        if self.target_bins and self.class_order is None:
            stream.class_order = list(range(self.target_bins))
        stated_order = None if ordering.is_auto(self.class_order) else self.class_order
        if classes := ordering.checked_class_order(stated_order):
            grades_of(np.array(next(stream.blocks()).labels.values, object), classes)
        if not ordering.is_auto(self.monotonic_cst) and self.monotonic_cst is not None:
            ordering.checked_directions(self.monotonic_cst)
        return stream

    def _prepared(self, block: Block, seed: int) -> Block:
        if self.drop_incomplete:
            is_known = [not_missing(column) for column in (*block.columns.values(), block.labels)]
            block = block[np.flatnonzero(np.all(is_known, axis=0))]
        columns, labels = dict(block.columns), block.labels
        for name, order in self.categories.items():
            if name not in columns:
                raise unknown("column in categories", name, columns)
            scale = Scale(name, tuple(map(str, arguments.names("categories", order) or ())))
            columns[name] = scale.numbers(series_from(columns[name]))
        if self.target_bins is not None:
            labels = as_categorical(balanced_classes(labels.tolist(), self.target_bins))
        block = Block(columns, labels, block.weights, block.stamps)
        return block[np.random.default_rng(seed).permutation(len(block))] if self.shuffle else block

    @functools.cached_property
    def digest(self) -> str:
        """The SHA-256 of the source's files, and of those of `outcomes`, `past` and `events`."""
        digest = hashlib.sha256()
        companions = filter(None, (getattr(self.options, name) for name in COMPANIONS))
        tables = (events.source for events in self.options.events or ())
        for source in itertools.chain(*map(files_of, [self.path, *companions, *tables])):
            for path in sorted(source.rglob("*")) if source.is_dir() else [source]:
                if not path.is_dir():
                    with path.open("rb") as file:
                        hashlib.file_digest(file, lambda: digest)
        return digest.hexdigest()

    @property
    def fingerprint(self) -> object:
        """The file's content and settings, wherever it lies."""
        reading = {n: option for n, option in self.options.stated().items() if n not in COMPANIONS}
        if tables := self.options.events:
            reading["events"] = [table.to_dict() | {"source": None} for table in tables]
        return [self.digest, repr(reading), *(repr(getattr(self, name)) for name in PREPARING)]

    def __getstate__(self) -> dict[str, object]:
        """Leave out the digest, so that a worker hashes its own copy of the file."""
        return {name: value for name, value in vars(self).items() if name != "digest"}


PREPARING = [key.name for key in fields(DataFile) if key.name not in ("path", "options")]
"""The keys of a file's entry that are not options of `read`."""


@dataclass(frozen=True)
class ObjectSpec:
    """An object to copy for each cell, or a class or function to call, with other `arguments`."""

    given: Any
    arguments: Mapping[str, Any] = field(default_factory=dict)

    @property
    def is_factory(self) -> bool:
        """Whether it is to be called, and not copied."""
        is_function = callable(self.given) and not seeds.is_learner_or_stream(self.given)
        return is_function or inspect.isclass(self.given)

    @property
    def factory(self) -> plugins.Factory:
        """The class or function that was given, or else the class of the object."""
        return self.given if self.is_factory else type(self.given)

    def for_seed(self, seed: int) -> Any:
        """Return an untrained copy that has this seed wherever it had none."""
        if self.arguments:
            plugins.check_arguments(self.factory, self.factory.__name__, self.arguments)
        keywords = {
            name: seed if seeds.is_the_seed(argument) else _untrained(argument)
            for name, argument in self.arguments.items()
        }
        try:
            if self.is_factory:
                made = self.given(**seeds.seeds_for(self.given, seed) | keywords)
                return seeds.reseeded(made, seed)
            made = seeds.rebuilt(self.given, keywords) if keywords else self.given
            return seeds.reseeded(_untrained(made), seed, defaults_too=True)
        except (TypeError, ValueError) as error:
            raise InputError(str(error)) from error

    @functools.cached_property
    def fingerprint(self) -> object:
        """What `described` makes of it. It is worked out once, and pickled for the workers."""
        return described([self.given, self.arguments])


class FixedArgument(ObjectSpec):
    """An argument that is no learner or stream, and that TOML could not have written."""

    def for_seed(self, seed: int) -> object:
        return self.given


Blueprint = Spec | DataFile | ObjectSpec


def make(kind: plugins.Kind, blueprint: Blueprint, seed: int) -> Any:
    """Make a fresh learner or stream with this seed."""
    if not isinstance(blueprint, Spec):
        return blueprint.for_seed(seed)
    # What it makes for itself, such as a default search engine, may want a seed too.
    return seeds.reseeded(plugins.build(kind, seeds.seeded(kind, blueprint, seed)), seed)


def parts_of(part: object, *wanted: type) -> Iterator[Any]:
    """Yield the learners and streams within a blueprint, at any depth, that are of these types."""
    if isinstance(part, wanted) and not isinstance(part, FixedArgument):
        yield part
    inner = list(part.arguments.values()) if isinstance(part, Spec) else part
    for element in inner if isinstance(inner, list) else ():
        yield from parts_of(element, *wanted)


def factory_of(kind: plugins.Kind, blueprint: Spec | ObjectSpec) -> plugins.Factory:
    """Return the class or function from which a blueprint's objects come."""
    return plugins.find(kind, blueprint.name) if isinstance(blueprint, Spec) else blueprint.factory


def written(kind: plugins.Kind, blueprint: Blueprint, seed: int) -> str:
    """Write a blueprint for a reader, with the seeds that it is given."""
    if isinstance(blueprint, DataFile):
        return blueprint.path.name if isinstance(blueprint.path, Path) else blueprint.path[0].name
    return provenance.as_call(seeds.seeded(kind, blueprint, seed))


def fingerprint_of(kind: plugins.Kind, blueprint: Blueprint) -> object:
    """Describe a blueprint, and the code of each plugin that it names."""
    specs = list(parts_of(blueprint, Spec))
    selectors = (str(spec.arguments.get("select")) for spec in specs)
    names = [*(spec.name for spec in specs), *filter(plugins.names_a_module, selectors)]
    return [described(blueprint), [_plugin_digest(kind, name) for name in names]]


def _plugin_digest(kind: plugins.Kind, name: str) -> str:
    if name.startswith(plugins.MOA):
        return provenance.versions().get("capymoa", "")
    point = plugins.registered(kind).get(name)
    version = point.dist.version if point and point.dist else ""
    return provenance.digest_of_code(plugins.find(kind, name)) + version


def described(part: object) -> object:
    """Return plain values that differ whenever what an object does may differ."""
    if isinstance(part, _PLAIN):
        return part
    if isinstance(part, DataFile | ObjectSpec):
        return part.fingerprint
    if isinstance(part, Mapping):
        return described(list(part.items()))
    if isinstance(part, list | tuple):
        return list(map(described, part))
    if isinstance(part, set | frozenset):
        return sorted(map(described, part), key=repr)
    if inspect.isclass(part) or inspect.isfunction(part):
        return _described_code(part)
    if isinstance(part, Base) and (settings := seeds.arguments_of(part)) is not None:
        return [_described_code(type(part)), described(settings)]
    try:
        return [_described_code(type(part)), joblib.hash(part)]
    except Exception:  # Whatever stops it from being pickled.
        return uuid.uuid4().hex


def _described_code(code: plugins.Factory) -> object:
    """Describe a class or function. If an edit to it could go unseen, return a random text.

    Its cells are then always run again. A function may read any variable, and a notebook's class
    has no file.
    """
    is_users_function = inspect.isfunction(code) and code.__module__.partition(".")[0] != "river"
    if is_users_function or "<locals>" in code.__qualname__ or not provenance.has_source(code):
        return uuid.uuid4().hex
    return [code.__module__, code.__qualname__, provenance.digest_of_code(code)]


def wrap_objects(argument: Any) -> Any:
    """Wrap each object among a spec's arguments, so that it is digested once, and never shared."""
    if _is_plain(argument) or isinstance(argument, DataFile | ObjectSpec):
        return argument
    if isinstance(argument, dict) and isinstance(argument.get("name"), str):
        return {key: wrap_objects(inner) for key, inner in argument.items()}
    if isinstance(argument, list):
        return ObjectSpec(argument) if is_rows(argument) else list(map(wrap_objects, argument))
    is_copied = seeds.is_learner_or_stream(argument) and not inspect.isclass(argument)
    return ObjectSpec(argument) if is_copied else FixedArgument(argument)


def is_rows(elements: list[object]) -> bool:
    """Tell whether a list is a stream of `(x, y)`, and not a list of arguments."""
    return bool(elements) and isinstance(elements[0], tuple) and isinstance(elements[0][0], dict)


def _is_plain(argument: object) -> bool:
    if isinstance(argument, dict | list):
        return all(map(_is_plain, argument.values() if isinstance(argument, dict) else argument))
    return isinstance(argument, _PLAIN)


def _untrained(part: object) -> object:
    """Copy a learner: untrained, if it has River's `clone`. A stream replays, and needs no copy."""
    if inspect.isclass(part):
        return part
    if isinstance(part, Base):
        return part.clone()
    if isinstance(part, list) and part and seeds.is_learner_or_stream(part[0]):
        return list(map(_untrained, part))
    return copy.deepcopy(part) if hasattr(part, "learn_one") else part
