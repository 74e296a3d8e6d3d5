"""The CREA learner, whose rules are extracted once."""

from collections.abc import Iterable

import numpy as np

from streamrules import arguments
from streamrules.base.guarded import locked_arguments
from streamrules.data.values import FeatureName
from streamrules.jit.arrays import Flags, Floats
from streamrules.jit.compiling import direct
from streamrules.learners.idra.arrays import KeyedRules
from streamrules.learners.idra.base import KeyedLearner
from streamrules.learners.idra.checks import ROUNDING, even_support


@locked_arguments
class CREA(KeyedLearner):
    """Rules extracted once, from the warm-up rows, in the manner of ID3.

    CREA never learns again, which makes it the static baseline of a drift study. During the
    warm-up, and for a row that no rule covers, it predicts the class frequencies.

    Parameters
    ----------
    warmup
        The number of rows to learn from.
    bins, binning
        Numbers are cut into `bins` ranges of equal frequency (`"quantile"`) or width (`"uniform"`).
    max_features
        Rules use this many features: those with the highest gain ratio.
    significance
        Which rules to keep: those at or above the lower support axis (`"support"`), those in a
        region of significance (`"regions"`), or all (`"none"`).
    features
        The features to use, instead of choosing them.
    nominal_attributes
        Features whose numbers are codes.

    References
    ----------
    Section 2.3 of "Incremental Decision Rules Algorithm: A Probabilistic and Dynamic Approach to
    Decisional Data Stream Problems" (Mollá, Rabasa, Rodríguez-Sala, Sánchez-Soriano and Ferrándiz,
    Mathematics, 2022).

    Examples
    --------
    >>> model = CREA(warmup=4)
    >>> for sky, play in [("sun", "yes"), ("rain", "no"), ("sun", "yes"), ("sun", "yes")]:
    ...     model.learn_one({"sky": sky}, play)
    >>> print(model.rules())
    IF sky = sun THEN yes 100%  [support 75.0%]
    IF sky = rain THEN no 100%  [support 25.0%]
    OTHERWISE yes 75%, no 25%
    """

    def __init__(
        self,
        *,
        warmup: int = 600,
        bins: int = 10,
        binning: str = "quantile",
        max_features: int = 5,
        significance: str = "support",
        features: Iterable[FeatureName] | None = None,
        nominal_attributes: Iterable[FeatureName] | None = None,
    ) -> None:
        super().__init__(warmup, bins, binning, max_features, features, nominal_attributes)
        self.significance = arguments.one_of(
            "significance", significance, "support", "regions", "none"
        )

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"significance", *super()._mutable_attributes} if self._warming_up else set()

    def _check_state(self, blank: KeyedRules) -> None:
        super()._check_state(blank)
        arguments.check_range("until_check", self._state.counters["until_check"], 1)

    def _put_to_use(self, table: KeyedRules) -> KeyedRules:
        counts = table.counts[: table.size]
        support = counts.sum(axis=1) / table.class_counts.sum()
        confidence = counts.max(axis=1) / counts.sum(axis=1)
        even = direct[even_support](table)
        kept = significant(support, confidence, even, 1 / self._n_classes, self.significance)
        table.rules["decides"][: table.size] = kept
        table.counters["deciding"] = kept.sum()
        return table.with_room(table.size + 1)


def significant(
    support: Floats, confidence: Floats, even_support: float, even_confidence: float, method: str
) -> Flags:
    """Apply the filter of Rules Based on Significance (RBS)."""
    if method == "none":
        return np.ones(len(support), np.bool_)
    low_support, high_support = _axes(support, even_support)
    if method == "support":
        return _at_least(support, low_support)
    low_confidence, high_confidence = _axes(confidence, even_confidence)
    extreme = _at_most(confidence, low_confidence) | _at_least(confidence, high_confidence)
    return (_at_least(support, high_support) & extreme) | _at_most(support, low_support)


def _axes(values: Floats, even: float) -> tuple[float, float]:
    """Return the mean of the values up to the even one, and the mean of those above it."""
    low = _at_most(values, even)
    lower, upper = values[low], values[~low]
    return float(lower.mean()) if len(lower) else 0.0, float(upper.mean()) if len(upper) else 0.0


def _at_least(values: Floats, axis: float) -> Flags:
    return values >= axis * (1 - ROUNDING)


def _at_most(values: Floats, axis: float) -> Flags:
    return values <= axis * (1 + ROUNDING)
