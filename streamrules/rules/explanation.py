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
            return f"{self.rule}{then} {shares(self.probabilities or {})}"
        return award(str(self.rule), map(spell, self.points), self.points.values())


@picklable
@dataclass(frozen=True, slots=True)
class Explanation:
    """A prediction with its reasons. Iterating gives the reasons."""

    prediction: Label
    probabilities: dict[Label, float]
    reasons: tuple[Reason, ...]

    @property
    def rules(self) -> tuple[Rule, ...]:
        return tuple(reason.rule for reason in self.reasons)

    def __iter__(self) -> Iterator[Reason]:
        return iter(self.reasons)

    def __len__(self) -> int:
        return len(self.reasons)

    def __str__(self) -> str:
        if self.reasons and not self.probabilities:
            return "\n".join([*map(str, self.reasons), f"Prediction: {self.prediction:.6g}"])
        if not self.probabilities:
            return "No prediction: nothing has been learned yet."
        verdict = f"Prediction: {spell(self.prediction)} ({shares(self.probabilities)})"
        return "\n".join([*map(str, self.reasons), verdict])


def award(line: str, scores: Iterable[str], points: Iterable[float]) -> str:
    pairs = zip(scores, points, strict=True)
    return f"{line}: " + ", ".join([_earned(*pair) for pair in pairs])


def _earned(score: str, points: float) -> str:
    """A numeric target's points may be of any size, so they get significant digits."""
    return f"{points + 0.0:+.6g}" if score == PREDICTION else f"{score} {points + 0.0:+.2f}"


def shares(probabilities: dict[Label, float]) -> str:
    """Name the likeliest classes with their probabilities, the predicted one first."""
    ranked = sorted(probabilities.items(), key=lambda item: -item[1])
    likely = [f"{spell(label)} {share:.0%}" for label, share in ranked if share > 0]
    return ", ".join(likely[:_CLASSES_SHOWN]) + (", ..." if len(likely) > _CLASSES_SHOWN else "")
