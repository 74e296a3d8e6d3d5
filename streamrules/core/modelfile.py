"""Model files: a ZIP archive of one JSON document and NumPy arrays. See docs/model-files.md."""

import importlib
import io
import json
import os
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np
from river import base

from streamrules.core.errors import InputError
from streamrules.core.files import replacing

FORMAT = "streamrules model"
VERSION = 1
_DOCUMENT = "model.json"
_TYPES = ("CREA", "IDRA", "VFDR", "Scorecard", "CostSensitive", "Discretizer")
"""All that a file can ask to have built, besides a River pipeline of these."""
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    RuntimeError,
)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model's whole learning state. If this fails, the previous file stays whole."""
    write(Path(path), model)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. It continues exactly where it stopped."""
    return read(Path(path))[0]


def check_savable(model: Any) -> None:
    _pack(model, [])


def write(path: Path, model: Any, extra: dict[str, Any] | None = None) -> None:
    """`extra` is plain JSON that a program keeps beside the model."""
    content = to_bytes(model, extra)
    with replacing(path) as draft:
        draft.write_bytes(content)


def to_bytes(model: Any, extra: dict[str, Any] | None = None) -> bytes:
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
    return from_file(io.BytesIO(path.read_bytes()), str(path))


def from_file(file: IO[bytes], name: str) -> tuple[Any, dict[str, Any]]:
    try:
        with zipfile.ZipFile(file) as archive:
            document = json.loads(archive.read(_DOCUMENT))
            if document["format"] != FORMAT:
                raise ValueError(document["format"])
            if document["version"] <= VERSION:
                return _unpack(document["model"], archive), document["extra"]
    except _DAMAGE as error:
        raise InputError(f"{name} is not a streamrules model file, or is damaged") from error
    raise InputError(
        f"{name} has format version {document['version']}, from a newer streamrules; "
        f"this one reads up to {VERSION}"
    )


def _class_named(name: str) -> Any:
    if name == "Pipeline":
        return importlib.import_module("river.compose").Pipeline
    return getattr(importlib.import_module("streamrules"), _TYPES[_TYPES.index(name)])


def _pack(value: Any, arrays: list[np.ndarray]) -> Any:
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
    if name not in (*_TYPES, "Pipeline") or type(value) is not _class_named(name):
        what = name if isinstance(value, base.Estimator) else f"the {name} {value!r}"
        raise InputError(f"{what} cannot be saved; a model file holds {', '.join(_TYPES)}")
    content = dict(value.steps) if name == "Pipeline" else value._to_saved()
    return {"type": name, "content": _pack(content, arrays)}


def _unpack(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, list):
        return [_unpack(item, archive) for item in value]
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return np.load(io.BytesIO(archive.read(value["array"])), allow_pickle=False)
    if "pairs" in value:
        return dict(_unpack(value["pairs"], archive))
    kind, content = _class_named(value["type"]), _unpack(value["content"], archive)
    return kind(*content.items()) if value["type"] == "Pipeline" else kind._from_saved(content)
