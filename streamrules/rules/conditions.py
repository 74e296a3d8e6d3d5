"""Joined into `rule`."""

from streamrules.rules.rule import BOUNDS as BOUNDS
from streamrules.rules.rule import Condition as Condition
from streamrules.rules.rule import Operator as Operator
