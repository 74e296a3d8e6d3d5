"""Moved to `evaluators.results`."""

from evaluators.results import Setting as Setting
from evaluators.results import describe_learner as describe_learner
from evaluators.results import describe_stream as describe_stream
