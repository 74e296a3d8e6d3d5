"""Joined into `combinations`."""

from streamrules.rules.combinations import Explanation as Explanation
from streamrules.rules.combinations import Reason as Reason
