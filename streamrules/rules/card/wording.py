"""Joined into `card.printing`."""

from streamrules.rules.card.printing import Line as Line
