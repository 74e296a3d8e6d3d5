"""Running learners on streams, and measuring, plotting and reporting how they do."""

from evaluators.result import Comparison, Result
from evaluators.run import compare, prequential

__all__ = ["Comparison", "Result", "compare", "prequential"]
