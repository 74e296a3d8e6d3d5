"""The table of outcomes, which is in `log`."""

from streamrules.readers.log import OutcomeTable as OutcomeTable
