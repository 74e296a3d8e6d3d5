"""Joined into `card.lines`."""

from streamrules.rules.card.lines import Line as Line
