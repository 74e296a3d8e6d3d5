"""Joined into `card.layout`."""

from streamrules.rules.card.layout import log_odds as log_odds
from streamrules.rules.card.layout import positive_of as positive_of
