"""The plugins that installed packages declare."""

import functools
from importlib import metadata
from typing import Literal

Kind = Literal["learner", "generator", "evaluator"]
KINDS: tuple[Kind, ...] = ("learner", "generator", "evaluator")
PARTS = {
    "pipeline": "river.compose:Pipeline",
    "discretizer": "streamrules:Discretizer",
    "watched": "streamrules:Watched",
}
"""Names for what learners are put together from."""


@functools.cache
def registered(kind: Kind) -> dict[str, metadata.EntryPoint]:
    points = metadata.entry_points(group=f"streamrules.{kind}s")
    return {point.name: point for point in sorted(points, key=lambda point: point.name)}
