"""The Scorecard's constants. docs/scorecard.md explains the method that they belong to."""

import sys
from typing import NamedTuple

BASE, CUTOFF, RULE, SLOPE = range(4)  # The kinds of term.
LOGISTIC, SOFTMAX, ORDINAL, IDENTITY = range(4)  # The links.
UNKNOWN_SIGNS, NONE_NEGATIVE, SOME_NEGATIVE = range(3)  # What the numeric targets have been.


class Speed(NamedTuple):
    """How fast one filter assumes that the points drift, and how noisy the labels."""

    base_drift: float  # variance added per row
    term_drift: float
    most_noise: float  # the largest share of random labels; 0 trusts every label


class Effort(NamedTuple):
    """How thoroughly the lasting member is refitted."""

    rows: int  # at most, from the sample
    gain: float  # that a new term needs, as a share of the least gain
    replacement: float  # a term gives way if its importance is under this share of a gain
    strict: bool = False  # whether to keep out terms that the others add up to
    name_price: float = 1.0  # the gain that each category of a group must bring


SPEEDS = (Speed(1e-5, 1e-6, 0.4), Speed(3e-3, 3e-4, 0.1), Speed(0.3, 1e-2, 0.0))
NUMBER_SPEEDS = (Speed(1e-6, 1e-7, 0.0), Speed(1e-4, 1e-5, 0.0), Speed(0.05, 1e-3, 0.0))

# Filters
FIRST_VARIANCE = 2.0  # of the points of the base, a cut-off or a pinned rule
MOST_RULE_VARIANCE = 4.0
MOST_OTHER_VARIANCE = 50.0
LEAST_CURVATURE = 0.1  # times the error, so that a confident mistake cannot cause a leap
NEGLIGIBLE_SHRINKAGE = 1e-4
CLASSES_PER_COVARIANCE = 3.0
LOSS_MEMORY = 0.999  # the share of a filter's loss that is carried to the next row
LEAST_LIKELIHOOD = 1e-3
SLOWER_PATIENCE = 8.0  # how far a filter may trail the leader before it copies it
FASTER_PATIENCE = 48.0
COPY_PENALTY = 4.0  # how far behind the leader a filter starts, once it has copied it
FIRST_NOISE = 0.02
LEAST_NOISE = 0.003
NOISE_RATE = 0.002
RARE = 0.02  # Time passes more slowly if all classes but one have less than this share.

# Recent rows
WINDOW = 2000
LEAST_TRUST = 0.3  # or a drift that the leader takes for noise would stay hidden from search
CUTS = 31
OTHER_BIN, MISSING_BIN = CUTS, CUTS + 1  # The first is above all cuts, or of the rarer categories.
SLOPE_TAIL = 0.005  # the share of the rows at either end that a slope clips
SLOPE_SPAN = 3.0
SLOPE_ROUNDING = 0.02  # the share of its range by which a slope's ends move to round numbers

# Search
FIRST_SEARCH = 30
SEARCH_EVERY = 667  # three times in a window
SOONEST_SEARCH = 15
RIDGE = 2.0
BASE_BONUS = 1.3  # multiplies the gain of a new rule of one condition,
SLOPE_BONUS = 4.5  # and this that of a new slope
LEAST_GAIN = 11.0
GAIN_PER_SCORE = 3.0  # more, for each score after the first
CONFIRMATION = 0.75  # of the least gain, once earlier additions are allowed for
ADDITIONS = 5  # at most, in one search
SLOPE_OUTGROWN = 0.08  # a slope moves when this share of the rows lies outside its range,
SLOPE_SHRUNK = 0.6  # or when its feature's range is under this share of it

# Adding and dropping
STEP_SHARE = 0.7  # of its Newton step, as a new term's first points
LARGEST_STEP = 2.0
SLOPE_VARIANCE = 4.0
IMPORTANCE_RATE = 0.3
YOUTH = 300  # rows for which a term cannot be replaced
REPLACEMENT = 0.25  # a term gives way if its importance is under this share of a candidate's gain
IDLE_IMPORTANCE = 1.5  # per score

# The blend
FIRST_SHARE_VARIANCE = 0.1
SHARE_DRIFT = 1e-6  # variance added per row with instant labels,
LATE_SHARE_DRIFT = 1e-7  # and with late ones
MOST_TOTAL_SHARE = 1.2
PROJECTIONS = 4  # attempts to bring the shares within bounds, before they are clipped
SNAPSHOT_SPACING = 2 / 3  # of the horizon

# Sharing the card between current and lasting terms
DISTRUST = 0.15  # Below this share of the blend, the lasting member has failed.
PROVEN_PAST = 10_000  # rows, times that share

# The sample of the whole past
SAMPLE = 32_000
SAMPLE_CELLS = 2_000_000  # A wide stream has fewer rows, but never fewer than the window.
REFIT_GROWTH = 2.0  # The lasting member is refitted when its past has grown by this share,
LATE_REFIT_GROWTH = 0.25  # or with late labels this, once the past is no longer young,
YOUNG_PAST = 500
LATEST_REFIT = 30_000  # or else after this many rows.
NOTABLE_SHARE = 0.05  # of the rows; if fewer were forgotten, freezing does not mention it
DRIFT_RATIO = 1.5  # A window is poor if its loss is this many times the usual one,
DRIFT_MARGIN = 0.05  # plus this.
DRIFT_WINDOWS = 3
USUAL_RATE = 0.3
REVIEW_STRIDE = 3  # The lasting member's loss is measured on one row in so many.
RUN_CHANGES = 0.02  # Labels are in runs if they change less than this share as often as by chance.

# Lasting terms
TAILS = (0.004, 0.012, 0.988, 0.996)
ROWS_FOR_CUTS = 4000
SLOPE_OVERLAP = 0.8  # A new slope may share no more of its range with a lasting one.
SHORTEST_HINGE = 0.01  # of its feature's range
SHORTLIST = (8, 8, 3, 10, 6)  # how many splits, slopes, bands, longer rules and groups are tried
GROUP = 24  # the most categories in a group
BAND_PENALTY = 4.0
STRETCHES = 50
SPREAD_WEIGHT = 0.6  # of the gradient's spread between stretches, as the least variance of a gain
LASTING_ADDITIONS = 8
LEAST_IMPORTANCE = 0.35  # of the least gain, to stay on the card or to get on the shortlist
LASTING_VARIANCE = 0.3  # of a new lasting term's points, in the filters
FREEZE_ROUNDS = 60
POLISHINGS = 2
NOISE_ROUNDS = 10
LEAST_POLISH = 2.0  # the loss that a frozen card's cut must save, to move
ROUNDING_LOSS = 0.5  # and the loss that it may add, to be rounder
LEAST_NOVELTY = 1e-3  # A frozen card takes no term that the others mimic to within this share.
# With instant labels refits are rare, so a term that came by luck would stay for long.
INSTANT = Effort(6000, 1.0, 0.5)
LATE = Effort(SAMPLE, 0.7, 0.5)
FREEZING = Effort(250_000, 0.7, 0.9, strict=True)

# Lasting points
BASE_RIDGE = 0.02
RULE_RIDGE = 6.0
SLOPE_RIDGE = 0.5  # With more, two like slopes would be cheaper than one steep one.
SOFTMAX_DAMPING = 1.6  # Each class is fitted as if the others stood still, which overshoots.
SETTLED = 40.0  # A Newton step that gains less than this is trusted without a check.
HALVINGS = 4  # at most, of a Newton step that overshoots
CUTOFF_STEP = 1.0

# A numeric target, in units of its deviation
FARTHEST = 1e6  # from the centre, that a target is taken to be
LARGEST = sys.float_info.max
LEAST_ERROR = 1e-6  # as a variance
ERROR_CLIP = 3.5  # deviations of the error
ERROR_RATE = 0.01
NUMBER_GAIN = 12.0
NUMBER_SEARCH_EVERY = 200
NUMBER_SHARE_DRIFT = 2e-6  # with late labels
NUMBER_DRIFT_WINDOWS = 1  # A number says more than a class, so drift shows sooner.
INNER_SLOPE_BONUS = 1.5
TRIMMED = 0.005  # of the latest targets at either end, when their range is taken
FENCE = 3.0  # A target that is this many ranges outside that range is left out of the searches.
HEAVIEST_TAIL = 6.0  # the most growth, to that end from four times as many targets, that counts
STALE_UNITS = 2.0  # The units are renewed when the deviation has changed by this factor,
NEW_SCALE = 5.0  # and the past is forgotten when it has by this one.
SPARSE = 0.15  # With fewer targets that are not 0, a window is no evidence of drift.
LARGEST_POINTS = 100.0
ERROR_QUANTILES = 201
LEAST_WIDTH = 0.25  # of the mean error
