"""Joined into `rule`."""

from streamrules.rules.rule import check_condition as check_condition
