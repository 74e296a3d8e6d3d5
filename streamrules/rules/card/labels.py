"""Joined into `card.phrases`."""

from streamrules.rules.card.phrases import category as category
from streamrules.rules.card.phrases import is_share as is_share
from streamrules.rules.card.phrases import number as number
from streamrules.rules.card.phrases import of_conditions as of_conditions
from streamrules.rules.card.phrases import title as title
from streamrules.rules.card.phrases import visible as visible
