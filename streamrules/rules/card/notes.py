"""Joined into `card.phrases`."""

from streamrules.rules.card.phrases import during as during
from streamrules.rules.card.phrases import origin as origin
from streamrules.rules.card.phrases import outcome as outcome
from streamrules.rules.card.phrases import purpose as purpose
