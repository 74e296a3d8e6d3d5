"""A study's results, gathered for its figures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from evaluators.experiments import grids
from evaluators.experiments.records import Record
from evaluators.scoring.recovery import Span
from streamrules.errors import InputError, unknown


def rows_of(learners: list[str], table: pd.DataFrame) -> pd.DataFrame:
    """Return these learners' rows, in the learners' order."""
    return pd.concat([table[table["learner"] == name] for name in learners])


def curve_name(learner: str, setting: str | None) -> str:
    return f"{learner}, {setting}" if setting else learner


def spans(records: Sequence[Record]) -> list[Span]:
    """Return where one stream drifts. Thinning moves that a little with the seed."""
    found = [
        record.get("spans") or [(row,) * 3 for row in record.get("recovery", {}).get("drift", ())]
        for record in records
    ]
    most = max(map(len, found), default=0)
    means = np.mean([own for own in found if len(own) == most], axis=0) if most else ()
    return [Span(*(round(row) for row in span)) for span in means]


def alarms(records: Sequence[Record]) -> dict[str, list[int]]:
    """Return each curve's alarms, those of all the seeds together."""
    found: dict[str, list[int]] = {}
    for record in records:
        name = curve_name(record["learner"], record.get("setting"))
        found.setdefault(name, []).extend(record.get("alarms", ()))
    return found


def grid_keys(names: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(key for name in names for key in grids.point_of(name)))


def grid_points(results: pd.DataFrame, key: str | None) -> tuple[str, pd.DataFrame]:
    """Return a key, and each curve's mean over the streams at each of its values.

    A stream that some point of a curve lacks is left out of that whole curve.
    """
    table = results.assign(setting=results.get("setting", ""))
    keys = grid_keys([*table["setting"].unique(), *table["learner"].unique()])
    if not keys:
        raise InputError("this study has no grid, in its evaluator or in these learners")
    if (key := key or keys[0]) not in keys:
        raise unknown("key of a grid", key, keys)

    def placed(line: Any) -> tuple[str, str | None]:
        name = curve_name(grids.without(line.learner, key), grids.without(line.setting, key))
        return name, (grids.point_of(line.learner) | grids.point_of(line.setting)).get(key)

    table[["curve", "point"]] = [placed(line) for line in table.itertuples()]
    table = table.dropna(subset=["point", "value"])
    points = table.groupby(["curve", "stream"])["point"].transform("nunique")
    table = table[points == table.groupby("curve")["point"].transform("nunique")]
    by_seed = table.groupby(["curve", "point", "seed"], sort=False)["value"].mean()
    summary = by_seed.groupby(["curve", "point"], sort=False).agg(["mean", "std"])
    return key, summary.reset_index().rename(columns={"point": "value"})
