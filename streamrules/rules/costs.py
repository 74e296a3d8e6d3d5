"""Joined into `combinations`."""

from streamrules.rules.combinations import Costs as Costs
