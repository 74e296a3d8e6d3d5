"""The rules behind one prediction."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from streamrules.data.values import Label, spell
from streamrules.pickling import picklable
from streamrules.rules.rule import Rule

_CLASSES_SHOWN = 3
PREDICTION = "the prediction"
"""The name of the one score of a card for a number."""


@picklable
@dataclass(frozen=True, slots=True)
class Reason:
    """One rule and what it said of a row: `points` on a card, otherwise `probabilities`."""

    rule: Rule
    probabilities: dict[Label, float] | None = None
    points: dict[Label, float] | None = None

    def __str__(self) -> str:
        if self.points is None:
            then = " THEN" if self.rule.conditions else ""
            return f"{self.rule}{then} {_likeliest_classes(self.probabilities or {})}"
        amounts = [points + 0.0 for points in self.points.values()]  # Never -0.0.
        return f"{self.rule}: {points_template(self.points).format(*amounts)}"


@picklable
@dataclass(frozen=True, slots=True)
class Explanation:
    """A prediction with its reasons. Iterating gives the reasons."""

    prediction: Label
    probabilities: dict[Label, float]
    reasons: tuple[Reason, ...]

    @property
    def rules(self) -> tuple[Rule, ...]:
        """The rule of each reason."""
        return tuple(reason.rule for reason in self.reasons)

    def __iter__(self) -> Iterator[Reason]:
        return iter(self.reasons)

    def __len__(self) -> int:
        return len(self.reasons)

    def __str__(self) -> str:
        if self.probabilities:
            verdict = f"{spell(self.prediction)} ({_likeliest_classes(self.probabilities)})"
        elif self.reasons:
            verdict = f"{self.prediction:.6g}"
        else:
            return "No prediction: nothing has been learned yet."
        return "\n".join([*map(str, self.reasons), f"Prediction: {verdict}"])


def points_template(score_names: Iterable[Label], decimals: int = 2) -> str:
    """Return a template for `str.format` that words the points of each score.

    A numeric target's points may be of any size, so they get significant digits.

    >>> points_template(["cat", "dog"]).format(0.5, -1)
    'cat +0.50, dog -1.00'
    """
    names = [spell(name).replace("{", "{{").replace("}", "}}") for name in score_names]
    parts = ["{:+.6g}" if name == PREDICTION else f"{name} {{:+.{decimals}f}}" for name in names]
    return ", ".join(parts)


def _likeliest_classes(probabilities: dict[Label, float]) -> str:
    ranked = sorted(probabilities.items(), key=lambda pair: -pair[1])
    likely = [f"{spell(label)} {share:.0%}" for label, share in ranked if share > 0]
    return ", ".join(likely[:_CLASSES_SHOWN]) + (", ..." if len(likely) > _CLASSES_SHOWN else "")
