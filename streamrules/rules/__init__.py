"""Rules as data: how they predict, and how they are printed and exported."""

from streamrules.rules.combinations import (
    Axis,
    Combination,
    Costs,
    Explanation,
    FirstHit,
    MostConfident,
    Nearest,
    OrderedPoints,
    Reason,
    ScaledPoints,
    SumOfPoints,
    Total,
    Vote,
)
from streamrules.rules.ensemble_rules import EnsembleRules
from streamrules.rules.population import Population, Spread
from streamrules.rules.rule import (
    Condition,
    Distribution,
    Frequencies,
    Gaussian,
    NaiveBayes,
    Operator,
    Points,
    Rule,
    Slope,
)
from streamrules.rules.ruleset import RuleSet

__all__ = [
    "Axis", "Combination", "Condition", "Costs", "Distribution", "EnsembleRules", "Explanation",
    "FirstHit", "Frequencies", "Gaussian", "MostConfident", "NaiveBayes", "Nearest", "Operator",
    "OrderedPoints", "Points", "Population", "Reason", "Rule", "RuleSet", "ScaledPoints", "Slope",
    "Spread", "SumOfPoints", "Total", "Vote",
]  # fmt: skip
