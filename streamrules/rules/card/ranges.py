"""Joined into `card.layout`."""

from streamrules.rules.card.layout import ANY_OTHER as ANY_OTHER
from streamrules.rules.card.layout import NAMES_PER_LINE as NAMES_PER_LINE
from streamrules.rules.card.layout import bounds as bounds
