"""Finding learners, generators and evaluators by name, and building them from text."""

from streamrules.plugins.finding import MOA, RIVER, Kind, find, registered
from streamrules.plugins.specs import Spec, build, evaluator, for_task

__all__ = ["MOA", "RIVER", "Kind", "Spec", "build", "evaluator", "find", "for_task", "registered"]
