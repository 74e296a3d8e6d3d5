"""Findings: what a reader of a result should know before trusting it."""

from typing import Any, NamedTuple

from streamrules.pickling import picklable


@picklable
class Finding(NamedTuple):
    """Something that was seen in the data or in a card's answers, and what to do about it.

    docs/validation.md lists the kinds. `feature` is the column that it concerns, or None.

    >>> Finding("leak", "refund", "column 'refund' is filled in only after the outcome").kind
    'leak'
    """

    kind: str
    feature: Any
    text: str

    def __str__(self) -> str:
        return self.text
