"""Joined into `ruleset`."""

from streamrules.rules.ruleset import EnsembleRules as EnsembleRules
from streamrules.rules.ruleset import Rules as Rules
