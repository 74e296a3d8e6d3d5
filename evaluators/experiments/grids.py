"""Parameter grids."""

import itertools
import re
from collections.abc import Iterator, Mapping
from typing import Any

from streamrules.errors import InputError

MOST_POINTS = 10_000
Path = tuple[str, ...]


def expanded(entry: Any) -> Iterator[tuple[str, Any]]:
    """Yield a copy of a table for each point of its `grid`, with that point in words.

    >>> list(expanded({"name": "idra", "grid": {"bins": [5, 10]}}))
    [('bins=5', {'name': 'idra', 'bins': 5}), ('bins=10', {'name': 'idra', 'bins': 10})]
    """
    if not isinstance(entry, dict) or "grid" not in entry:
        yield "", entry
        return
    axes = dict(_axes(entry["grid"], ()))
    points = list(itertools.islice(itertools.product(*axes.values()), MOST_POINTS + 1))
    if len(points) > MOST_POINTS:
        raise InputError(f"a grid may have at most {MOST_POINTS:,} points")
    for point in points:
        table = {key: value for key, value in entry.items() if key != "grid"}
        for path, value in zip(axes, point, strict=True):
            table = _with(table, path, value)
        words = (f"{'.'.join(path)}={_word(own)}" for path, own in zip(axes, point, strict=True))
        yield ", ".join(words), table


def _axes(grid: Any, above: Path) -> Iterator[tuple[Path, list[Any]]]:
    if not isinstance(grid, Mapping) or not grid:
        raise InputError("grid must be a table of lists, such as {fading = [0.5, 1.0]}")
    for key, values in grid.items():
        path = (*above, *str(key).split("."))
        if isinstance(values, Mapping):
            yield from _axes(values, path)
        elif isinstance(values, list | tuple | range) and values:
            yield path, list(values)
        else:
            raise InputError(f"grid.{'.'.join(path)} must be a list of values, not {values!r}")


def _with(table: Any, path: Path, value: Any) -> dict[str, Any]:
    table = {"name": table} if isinstance(table, str) else table
    if not isinstance(table, dict):
        raise InputError(f"the grid sets {path[0]!r} within {table!r}, which is not a table")
    key, *rest = path
    return {**table, key: _with(table.get(key, {}), tuple(rest), value) if rest else value}


def _word(value: Any) -> str:
    if isinstance(value, dict):
        inner = ", ".join(f"{k}={_word(v)}" for k, v in value.items() if k != "name")
        return f"{_word(value.get('name', ''))}({inner})".removesuffix("()")
    return str(value).lower() if isinstance(value, bool) else str(value)


def point_of(words: str) -> dict[str, str]:
    """Read the point of a grid back from a setting, or from the end of an entry's name.

    >>> point_of("IDRA (fading=0.7, model=vfdr(tau=1, n=2))"), point_of("delay=5")
    ({'fading': '0.7', 'model': 'vfdr(tau=1, n=2)'}, {'delay': '5'})
    """
    inner = re.fullmatch(r"(?:.*? \((?=[\w.]+=.*\)$))?([\w.]+=.*)", words)
    text = "" if inner is None else inner[1][: -1 if inner.start(1) else None]
    commas = re.finditer(r", (?=[\w.]+=)", text)
    cuts = [c for c in commas if text.count("(", 0, c.start()) == text.count(")", 0, c.start())]
    edges = zip([0, *(c.end() for c in cuts)], [*(c.start() for c in cuts), None], strict=True)
    return dict(text[a:b].split("=", 1) for a, b in edges if text)


def without(words: str, key: str) -> str:
    """Return a setting or a name as it would be if its grid lacked one key."""
    part = f"{key}={point_of(words).get(key)}"
    for form in (f" ({part})", f", {part}", f"{part}, ", part):
        if form in words:
            return words.replace(form, "", 1)
    return words
