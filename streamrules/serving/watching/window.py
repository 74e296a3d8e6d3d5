"""Moved to `streamrules.serving.watching.performance`."""

from streamrules.serving.watching.performance import LEAST_JUDGED as LEAST_JUDGED
from streamrules.serving.watching.performance import Assessment as Assessment
