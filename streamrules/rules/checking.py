"""Joined into `loading`."""

from streamrules.rules.loading import check_condition as check_condition
