"""Moved to `evaluators.validation.evidence`."""

from evaluators.validation.evidence import Rival as Rival
from evaluators.validation.evidence import boosting_rival as boosting_rival
from evaluators.validation.evidence import card_rival as card_rival
