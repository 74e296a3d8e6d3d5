"""Joined into `lines`."""

from streamrules.rules.card.lines import Itemised as Itemised
