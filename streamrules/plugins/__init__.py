"""Finding learners, generators and evaluators by name, and building them from text."""

from streamrules.plugins.finding import MOA, RIVER, Kind, find, registered
from streamrules.plugins.seeds import seeded
from streamrules.plugins.specs import Spec, build, build_part, check_arguments, evaluator, for_task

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
