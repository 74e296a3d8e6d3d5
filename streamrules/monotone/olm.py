"""The Ordinal Learning Model."""

from dataclasses import dataclass

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from streamrules import arguments
from streamrules.jit.arrays import Floats, Ints
from streamrules.jit.compiling import kernel
from streamrules.monotone.base import MonotoneClassifier, Seed, check_seed
from streamrules.ordinal import dominance
from streamrules.ordinal.ordering import DirectionsSetting, OrderSetting
from streamrules.rules import Condition, RuleSet


@dataclass(kw_only=True, eq=False, repr=False)
class OLM(MonotoneClassifier):
    """The Ordinal Learning Model: rows kept as rules of the form "at least this good".

    Predictions are always monotone. The rules depend on the order of the rows.

    Parameters
    ----------
    resolution
        When a row and a rule clash, the lower label survives (`"conservative"`), or a coin decides
        (`"random"`).
    monotonic_cst, class_order
        The direction of each feature, and the classes from the lowest. See docs/monotone.md.

    References
    ----------
    Ben-David, "Automatic Generation of Symbolic Multiattribute Ordinal Knowledge-Based DSSs", 1992.

    Examples
    --------
    >>> print(OLM().fit([[1, 1], [2, 3], [3, 3]], [0, 1, 1]).rules())
    IF x0 >= 2 AND x1 >= 3 THEN 1 100%  [support 66.7%]
    IF x0 >= 1 AND x1 >= 1 THEN 0 100%  [support 100.0%]
    OTHERWISE 0 100%
    """

    resolution: str = "conservative"
    monotonic_cst: DirectionsSetting = None
    class_order: OrderSetting = None
    random_state: Seed = None

    def check_settings(self) -> None:
        check_seed(self.random_state)
        arguments.one_of("resolution", self.resolution, "conservative", "random")

    def _fit(self, values: Floats, grades: Ints) -> None:
        dominance.merge_duplicates(values)  # For its limit: the rules may be as many as the rows.
        points = self._oriented(values)
        random = check_random_state(self.random_state)
        kept = np.zeros(0, np.int64)
        for row, (point, grade) in enumerate(zip(points, grades, strict=True)):
            under, over = (points[kept] <= point).all(1), (points[kept] >= point).all(1)
            same = grades[kept] == grade
            too_high, too_low = under & (grades[kept] > grade), over & (grades[kept] < grade)
            rejects, deleted = same & under, same & over & ~under
            if self.resolution == "conservative":
                rejects, deleted = rejects | too_low, deleted | too_high
            else:
                row_wins = random.random_sample(len(kept)) < 0.5
                rejects |= (too_high | too_low) & ~row_wins
                deleted |= (too_high | too_low) & row_wins
                deleted &= rejects.cumsum() == 0  # The scan stops once the row has lost.
            kept = kept[~deleted] if rejects.any() else np.append(kept[~deleted], row)
        kept = kept[np.argsort(-grades[kept], kind="stable")]
        self._corners, self._levels = values[kept], grades[kept]
        self._support = [float((points >= points[rule]).all(1).mean()) for rule in kept]
        self.n_rules_ = len(kept)

    def _grades(self, values: Floats) -> Ints:
        grades = np.zeros(len(values), np.int64)
        _highest_grades(values, self._corners, self._levels, self.monotonic_cst_, grades)
        return grades

    def rules(self) -> RuleSet:
        """Return the rules, highest class first."""
        check_is_fitted(self)
        lines = zip(self._corners, self._levels, self._support, strict=True)
        rules = tuple(self._rule(self._conditions(c), grade, share) for c, grade, share in lines)
        return RuleSet(rules, self._rule((), 0, None), tuple(self.class_order_.tolist()))

    def _conditions(self, corner: Floats) -> list[Condition]:
        return [
            condition
            for scale, way, value in zip(self._scales, self.monotonic_cst_, corner, strict=True)
            for condition in scale.between(
                value if way >= 0 else -np.inf, value if way <= 0 else np.inf
            )
        ]


@kernel
def _highest_grades(rows: Floats, corners: Floats, levels: Ints, ways: Ints, out: Ints) -> None:
    """Give each row the grade of the first corner below it. The highest come first."""
    for row in range(len(rows)):
        for rule in range(len(corners)):
            if dominance.compare(corners[rule], rows[row], ways)[0]:
                out[row] = levels[rule]
                break
