"""Joined into `card.layout`."""

from streamrules.rules.card.layout import NAMES_PER_LINE as NAMES_PER_LINE
from streamrules.rules.card.layout import bounds as bounds
from streamrules.rules.population import ANY_OTHER as ANY_OTHER
