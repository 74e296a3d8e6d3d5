"""Joined into `ruleset`."""

from streamrules.rules.ruleset import CHANGE_COLUMNS

COLUMNS = CHANGE_COLUMNS
