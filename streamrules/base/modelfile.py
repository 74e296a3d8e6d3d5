"""Model files: a ZIP archive of one JSON document and NumPy arrays. See docs/model-files.md."""

import contextlib
import copy
import inspect
import io
import json
import os
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any, ClassVar, NoReturn, Self

import numpy as np
from river import base

from streamrules import pickling
from streamrules.base.guarded import saved_attributes
from streamrules.base.inspection import history_of, keep_history, recipe_of
from streamrules.errors import InputError, option
from streamrules.files import replacing, sole_writer

FORMAT = "streamrules model"
VERSION = 4
_PIPELINES = ("Pipeline", "DirectPipeline")
_CLASSES = (
    *("CREA", "CostSensitive", "Discretizer", "IDRA", "OnePage", "OnePageRegressor"),
    *("Scorecard", "ScorecardRegressor", "VFDR", *_PIPELINES),
)
"""The only classes that a file can ask to have built."""
_DOCUMENT = "model.json"
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ArithmeticError)
_MISFIT = (LookupError, TypeError, ValueError, AttributeError)


class Savable:
    """A model that a file can hold. Its pickles carry the same content."""

    _saved_attributes: ClassVar[tuple[str, ...]]
    """Those that `_to_saved` stands for, besides the arguments. Each base lists its own."""

    def _to_saved(self) -> dict[str, Any]:
        """Return a copy of the whole state, as plain values, arrays and inner models."""
        raise NotImplementedError

    @classmethod
    def _from_saved(cls, saved: dict[str, Any]) -> Self:
        """Undo `_to_saved`. Raise ValueError for what does not fit."""
        raise NotImplementedError

    def _built_in_class(self) -> type:
        """Return the class that a file names, which for a user's subclass is its base."""
        return next(filter(pickling.is_listed, type(self).__mro__))

    def _arguments(self) -> dict[str, Any]:
        names = inspect.signature(self._built_in_class()).parameters
        return {name: vars(self)[name] for name in names}

    def __reduce__(self) -> tuple[Any, ...]:
        kind = self._built_in_class()
        saved_names = saved_attributes(self).union(self._arguments())
        added = {name: value for name, value in vars(self).items() if name not in saved_names}
        subclass = None if kind is type(self) else type(self)
        return pickling.unpickle, (kind.__name__, VERSION, self._to_saved(), subclass, added)

    @classmethod
    def _unpickle(
        cls, version: int, saved: dict[str, Any], subclass: type | None, added: dict[str, Any]
    ) -> Any:
        """Undo `__reduce__`. `added` has the attributes that a user or a subclass has set."""
        pickling.check_version("this pickle", version, VERSION)
        model = _restored(cls, saved, version)
        model.__class__ = subclass or cls
        vars(model).update(added)
        return model

    def __copy__(self) -> Self:
        return copy.deepcopy(self)


def save(model: object, path: str | os.PathLike[str]) -> None:
    """Write a model's whole learning state. If this fails, the previous file stays whole."""
    with sole_writer(Path(path)):
        write(Path(path), model)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. It continues exactly where it stopped."""
    model, extra = read(Path(path))
    is_served = extra.get("service", {}).get("running")
    if is_served and recipe_of(model).history and not history_of(model):
        keep_history(model, _HistoryInService(os.fspath(path)))
    return model


class _HistoryInService:
    """Stands for the history of a checkpoint, which only its service's database has."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise InputError(
            f"{self._path} is being served, or its service was killed, so its history is in its "
            f"database; use the copy that `streamrules backup` makes, or give {option('past')}"
        )


def is_card(path: Path) -> bool:
    """Tell rules as JSON from a model file, which is an archive."""
    with path.open("rb") as file:
        start = file.read(20)
    return not start.startswith(b"PK") and (b"{" in start or path.suffix.lower() == ".json")


def kind_of(path: Path) -> str | None:
    """Tell whether a file says that it is a "card" or a "model". Any JSON passes `is_card`."""
    if is_card(path):
        with path.open("rb") as file:
            return "card" if b'"streamrules rules"' in file.read(2**16) else None
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return "model" if _DOCUMENT in archive.namelist() else None
    return None


def same_settings(first: Savable, second: Savable) -> bool:
    """Tell whether two models are of one class, with the same arguments."""
    return type(first) is type(second) and first._arguments() == second._arguments()  # noqa: SLF001


def check_savable(model: object) -> None:
    """Refuse a model that a file could not hold."""
    _pack(model, [])


def write(path: Path, model: object, extra: dict[str, Any] | None = None) -> None:
    """Write a model, and plain JSON to keep beside it. The caller holds `sole_writer`."""
    content = to_bytes(model, extra)
    with replacing(path) as draft:
        draft.write_bytes(content)


def to_bytes(model: object, extra: dict[str, Any] | None = None) -> bytes:
    """Return the content of a model file."""
    arrays: list[np.ndarray] = []
    document = {
        "format": FORMAT,
        "version": VERSION,
        "model": _pack(model, arrays),
        "extra": extra or {},
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(_DOCUMENT, json.dumps(document))
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return content.getvalue()


def read(path: Path) -> tuple[Any, dict[str, Any]]:
    """Return a file's model, and the JSON that was kept beside it."""
    return from_file(io.BytesIO(path.read_bytes()), str(path))


def from_file(file: IO[bytes], name: str) -> tuple[Any, dict[str, Any]]:
    """Like `read`, from an open file. `name` is what messages call it."""
    damaged = f"{name} is not a streamrules model file, or is damaged"
    try:
        archive = zipfile.ZipFile(file)
        document = json.loads(archive.read(_DOCUMENT))
        if document["format"] != FORMAT:
            raise ValueError(document["format"])
        version = int(document["version"])
    except (*_DAMAGE, *_MISFIT) as error:
        raise InputError(damaged) from error
    pickling.check_version(name, version, VERSION)
    try:
        return _unpack(document["model"], archive, version), document["extra"]
    except (*_DAMAGE, *_MISFIT) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{damaged}: {cause}") from error


def _restored(kind: type[Savable], saved: dict[str, Any], version: int) -> Any:
    if version == VERSION:
        return kind._from_saved(saved)  # noqa: SLF001
    from streamrules.migrations import models

    return models.restored(kind, saved, version)


def _pack(value: Any, arrays: list[np.ndarray]) -> Any:
    """Turn a value into a node of the document, and set its arrays aside."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": f"{len(arrays) - 1}.npy"}
    if isinstance(value, list):
        return [_pack(item, arrays) for item in value]
    if isinstance(value, dict):  # As pairs, since JSON would turn other keys into text.
        return {"pairs": [_pack(list(pair), arrays) for pair in value.items()]}
    name = type(value).__name__
    if name not in _CLASSES or not pickling.is_listed(type(value)):
        what = name if isinstance(value, base.Estimator) else f"the {name} {value!r}"
        raise InputError(
            f"{what} cannot be saved; a model file holds no code, only {', '.join(_CLASSES)}. "
            "Pickle the model instead, or save its rules with model.rules().save(path)"
        )
    content = dict(value.steps) if name in _PIPELINES else value._to_saved()  # noqa: SLF001
    return {"type": name, "content": _pack(content, arrays)}


def _unpack(value: Any, archive: zipfile.ZipFile, version: int) -> Any:
    """Undo `_pack`."""
    if isinstance(value, list):
        return [_unpack(item, archive, version) for item in value]
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return np.load(io.BytesIO(archive.read(value["array"])), allow_pickle=False)
    if "pairs" in value:
        return dict(_unpack(value["pairs"], archive, version))
    if (name := value["type"]) not in _CLASSES:
        raise KeyError(name)
    kind, content = pickling.class_named(name), _unpack(value["content"], archive, version)
    return kind(*content.items()) if name in _PIPELINES else _restored(kind, content, version)
