"""The constants of the one-page fit. Worths and prices are in units of log likelihood."""

ScoreScale = tuple[float, float, float]
"""A score, the odds against the positive class that it means, and the points that double them."""
MOST_LINES = 200
MOST_ROWS = 200_000
MOST_CELLS = 20_000_000
"""Past either limit, a page is fitted to a sample."""
QUANTILES = 20
TAILS = (0.005, 0.015, 0.985, 0.995)
"""A number is cut near its twentieths, and near these shares of the rows."""
LEAST_CATEGORY = 10
"""The rows that a category needs if it is to be named."""
LARGEST_COUNT = 100
"""More earlier rows of a key tell only the age of the log, and a cut would be outgrown."""
PERIODS = 10
RECENCY = 4
"""The bases of the periods are weighted by this power of their rank."""
RIDGE = 3.0
LEAST_SHARE = 0.004
"""The share of the curvature that a line must hold."""
NAMING = 1 / 16
"""The share of a line's price that a category must be worth to be named."""
FIRST_PRICE = 0.1
"""As a share of the total curvature."""
LEAST_PRICE, LEAST_RANGE_PRICE = 1.5, 3.0
"""A group's worth has been shrunk for luck already, and a range's has not."""
QUICK_FALL, SLOW_FALL, NEARLY_FULL = 0.6, 0.85, 0.6
"""The price is multiplied by the first, and by the second once the page is this full."""
SWEEPS = 2
RETRIES = 2
"""How often a price is tried between the last that kept to the budget and one that did not."""
FIRST_FALSE_ALARM, FALSE_ALARM = 0.002, 0.02
"""About the chance that any feature of pure noise gets on to an empty page, and on to another."""
FEW_OUTCOMES = 100
"""Fewer rows than this, of the rarer class or with a numeric target, bring a warning."""
