"""The constants of the one-page fit. Worths and prices are in units of log likelihood."""

# A score, the odds against the positive class that it means, and the points that double them.
ScoreScale = tuple[float, float, float]
MOST_LINES = 200
MOST_ROWS, MOST_CELLS = 200_000, 20_000_000  # Past either limit, a page is fitted to a sample.
QUANTILES = 20
TAILS = (0.005, 0.015, 0.985, 0.995)  # A number is also cut near these shares of the rows.
LEAST_CATEGORY = 10  # The rows that a category needs if it is to be named.
LARGEST_COUNT = 100  # More earlier rows of a key tell only the log's age: a cut would be outgrown.
PERIODS = 10
RECENCY = 4  # The bases of the periods are weighted by this power of their rank.
RIDGE = 3.0
LEAST_SHARE = 0.004  # The share of the curvature that a line must hold.
NAMING = 1 / 16  # The share of a line's price that a category must be worth to be named.
MOST_NAMED = 120
FIRST_PRICE = 0.1  # As a share of the total curvature.
LEAST_PRICE, LEAST_RANGE_PRICE = 1.5, 3.0  # Only a group's worth has been shrunk for luck already.
QUICK_FALL, SLOW_FALL = 0.6, 0.85  # The price is multiplied by the first,
NEARLY_FULL = 0.6  # and by the second once the page is this full.
SWEEPS = 2
RETRIES = 2  # Prices tried between the last that kept to the budget and one that did not.
FIRST_FALSE_ALARM = 0.002  # About the chance that any feature of noise gets on to an empty page,
FALSE_ALARM = 0.02  # and on to another.
FEW_OUTCOMES = 100  # Fewer rows, of the rarer class or with a numeric target, bring a warning.
LEAST_CODE_SHARE, LEAST_CODE_ROWS = 0.005, 30  # A far value is a special code if it is so common.
MOST_CODES = 5  # At each end of a number's values,
LEAST_USUAL = 0.1  # which must leave this share of its rows.
FAR_FROM_FEW = 10  # Beside few distinct values, a code lies so many times their spread away.
STRETCHES = 40  # The rows are cut into so many in time,
LEAST_STRETCHES, LEAST_KEYS = 2.05, 3.0  # and a line needs in effect so many of those, and of keys.
MANY_KEYS, MANY_IF_A_FEATURE = 20, 300  # With in effect more values, a key is of individuals.
MOST_CHOSEN_RIDGE = 20.0  # For each name in a group of a design, whose owner believes in it.
SURCHARGE = 0.15  # What each degree of intricacy adds to the price of a line on events.
BORNE_OUT = 1.0  # A policy rule is part of the fit unless it is this much harsher than the rows.
