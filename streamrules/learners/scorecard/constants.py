"""Scorecard's constants. docs/scorecard.md explains the method that they belong to."""

from typing import NamedTuple


class Speed(NamedTuple):
    """What one filter assumes."""

    base_drift: float  # variance added per row
    term_drift: float
    most_noise: float  # the largest share of random labels; 0 trusts every label


SPEEDS = (Speed(1e-5, 1e-6, 0.4), Speed(3e-3, 3e-4, 0.1), Speed(0.3, 1e-2, 0.0))

# Filters
FIRST_VARIANCE = 2.0
MOST_RULE_VARIANCE = 4.0
MOST_OTHER_VARIANCE = 50.0
LEAST_CURVATURE = 0.1  # times the error, so that a confident mistake cannot cause a leap
NEGLIGIBLE_SHRINKAGE = 1e-4
CLASSES_PER_COVARIANCE = 3.0
LOSS_MEMORY = 0.999
LEAST_LIKELIHOOD = 1e-3
SLOWER_PATIENCE = 8.0  # how far a filter may trail the leader before it copies it
FASTER_PATIENCE = 48.0
COPY_PENALTY = 4.0
FIRST_NOISE = 0.02
LEAST_NOISE = 0.003
NOISE_RATE = 0.002

# Recent rows
WINDOW = 2000
LEAST_TRUST = 0.3  # or a drift that the leader takes for noise would stay hidden from search
CUTS = 31
SLOPE_TAIL = 0.005
SLOPE_SPAN = 3.0
SLOPE_ROUNDING = 0.02  # the share of its range by which a slope's ends move to round numbers

# Search
FIRST_SEARCH = 30
SEARCH_EVERY = 400
SOONEST_SEARCH = 15
RIDGE = 2.0
BASE_BONUS = 1.3
SLOPE_BONUS = 4.5
LEAST_GAIN = 11.0
GAIN_PER_SCORE = 3.0
CONFIRMATION = 0.75  # of the least gain, once earlier additions are allowed for
ADDITIONS = 5
SLOPE_OUTGROWN = 0.08  # a slope moves when this share of the rows lies outside its range,
SLOPE_SHRUNK = 0.6  # or when its feature's range is under this share of it

# Adding and dropping
STEP_SHARE = 0.7
LARGEST_STEP = 2.0
SLOPE_VARIANCE = 4.0
IMPORTANCE_RATE = 0.3
YOUTH = 300  # rows for which a term cannot be replaced
REPLACEMENT = 0.25  # a term gives way if its importance is under this share of a candidate's gain
IDLE_AGE = 2000
IDLE_IMPORTANCE = 1.5  # per score
