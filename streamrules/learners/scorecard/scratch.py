"""Working space for Scorecard's kernels. None of it is saved."""

from streamrules.jit.arrays import Floats, Ints
from streamrules.jit.bundle import Bundle


class Scratch(Bundle):
    """Working space for the current row."""

    active: Ints  # the slots whose term fires, and in the last place how many
    values: Floats  # their values
    gain: Floats  # [slot]
    shares: Floats  # [score]


class Workspace(Bundle):
    """Working space for proposing candidates."""

    histogram: Floats  # [position in `columns`, bin, moment]
    columns: Ints  # the features that vary in the recent rows
    rows: Ints  # those of the current parent
    whole: Floats  # the moments of those rows
    side: Floats
    other: Floats


class Trial(Bundle):
    """Working space for the candidate under trial."""

    values: Floats  # the candidate on each recent row
    sums: Floats  # [power of that value, moment], over the parent's rows
    means: Floats  # [score]
    steps: Floats
    information: Floats
