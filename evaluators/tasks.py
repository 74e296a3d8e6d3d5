"""The error for a learner of the wrong task."""

from streamrules.streams.targets import wrong_task

mismatch = wrong_task
