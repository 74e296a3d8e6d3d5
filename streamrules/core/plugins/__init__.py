"""Finding learners, generators and evaluators by name, and building them from text."""

from streamrules.core.plugins.building import (
    build,
    build_part,
    check_arguments,
    evaluator,
    for_task,
)
from streamrules.core.plugins.finding import find
from streamrules.core.plugins.registry import Kind, registered
from streamrules.core.plugins.seeds import seeded
from streamrules.core.plugins.specs import MOA, RIVER, Spec

__all__ = [
    "MOA",
    "RIVER",
    "Kind",
    "Spec",
    "build",
    "build_part",
    "check_arguments",
    "evaluator",
    "find",
    "for_task",
    "registered",
    "seeded",
]
