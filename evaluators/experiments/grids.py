"""Grids of arguments: making an entry for each point, and gathering results along one key."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from streamrules.errors import InputError, unknown

MOST_POINTS = 10_000
Point = dict[str, str]
"""The value, in words, of each key of a grid. An entry without a grid has an empty point."""
_KeyPath = tuple[str, ...]


def expand(entry: object) -> Iterator[tuple[Point, object]]:
    """Yield each point of a table's `grid`, with a copy of the table that has its values.

    >>> list(expand({"name": "idra", "grid": {"bins": [5, 10]}}))
    [({'bins': '5'}, {'name': 'idra', 'bins': 5}), ({'bins': '10'}, {'name': 'idra', 'bins': 10})]
    """
    if not isinstance(entry, dict) or "grid" not in entry:
        yield {}, entry
        return
    axes = dict(_axes(entry["grid"], ()))
    combinations = list(itertools.islice(itertools.product(*axes.values()), MOST_POINTS + 1))
    if len(combinations) > MOST_POINTS:
        raise InputError(f"a grid may have at most {MOST_POINTS:,} points")
    for values in combinations:
        point, table = {}, {key: value for key, value in entry.items() if key != "grid"}
        for path, value in zip(axes, values, strict=True):
            table = _with_value(table, path, value)
            point[".".join(path)] = _word(value)
        yield point, table


def _axes(grid: object, above: _KeyPath) -> Iterator[tuple[_KeyPath, list[object]]]:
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


def _with_value(entry: object, path: _KeyPath, value: object) -> dict[str, Any]:
    table = {"name": entry} if isinstance(entry, str) else entry
    key, rest = path[0], path[1:]
    if not isinstance(table, dict):
        raise InputError(f"the grid sets {key!r} within {table!r}, which is not a table")
    return {**table, key: _with_value(table.get(key, {}), rest, value) if rest else value}


def _word(value: object) -> str:
    if isinstance(value, dict):
        inner = in_words({key: _word(given) for key, given in value.items() if key != "name"})
        return f"{_word(value.get('name', ''))}({inner})".removesuffix("()")
    return str(value).lower() if isinstance(value, bool) else str(value)


def in_words(point: Point) -> str:
    """Write a point like `fading=0.7, bins=5`."""
    return ", ".join(f"{key}={word}" for key, word in point.items())


def name_ending(point: Point) -> str:
    """Return what a point adds to the name of a learner or a stream."""
    return f" ({in_words(point)})" if point else ""


def curve_name(learner: str, setting: str | None) -> str:
    """Name a learner's curve in one setting of the evaluator."""
    return f"{learner}, {setting}" if setting else learner


def means_along(
    results: pd.DataFrame,
    learners: Mapping[str, Point],
    settings: Mapping[str, Point],
    key: str | None,
) -> tuple[str, pd.DataFrame]:
    """Return a key, by default the first, and each curve's mean over the streams at its values.

    `learners` and `settings` have the point of each name. A stream that some point of a curve
    lacks is left out of that whole curve.
    """
    table = results.assign(setting=results.get("setting", ""))
    points = [settings[n] for n in table["setting"]] + [learners[n] for n in table["learner"]]
    if not (keys := list(dict.fromkeys(itertools.chain.from_iterable(points)))):
        raise InputError("this study has no grid, in its evaluator or in these learners")
    key = key or keys[0]
    if key not in keys:
        raise unknown("key of a grid", key, keys)

    def place(learner: str, setting: str) -> tuple[str, str | None]:
        """Return the name of the curve, which leaves out the key, and the key's value."""
        of_learner, of_setting = dict(learners[learner]), dict(settings[setting])
        word = of_setting.pop(key, of_learner.pop(key, None))
        name = learner.removesuffix(name_ending(learners[learner])) + name_ending(of_learner)
        return curve_name(name, in_words(of_setting)), word

    table[["curve", "point"]] = list(map(place, table["learner"], table["setting"]))
    table = table.dropna(subset=["point", "value"])
    n_points = table.groupby(["curve", "stream"])["point"].transform("nunique")
    table = table[n_points == table.groupby("curve")["point"].transform("nunique")]
    by_seed = table.groupby(["curve", "point", "seed"], sort=False)["value"].mean()
    return key, by_seed.groupby(["curve", "point"], sort=False).agg(["mean", "std"]).reset_index()
