"""Finding learners, generators and evaluators by name, and building them from text."""

from streamrules.plugins.building import build, build_part, check_arguments, evaluator, for_task
from streamrules.plugins.finding import find
from streamrules.plugins.seeds import seeded
from streamrules.plugins.specs import MOA, RIVER, Kind, Spec, registered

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
