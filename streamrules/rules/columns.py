"""Joined into `scoring`."""

from streamrules.rules.scoring import Columns as Columns
