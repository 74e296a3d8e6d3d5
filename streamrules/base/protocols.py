"""What a model or a stream may offer besides River's methods. `offers` tells whether one does."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from streamrules.data.block import Block
from streamrules.data.values import Row
from streamrules.logs.recipe import Recipe
from streamrules.rules import Explanation, Population, RuleSet


class ExpectsDelay(Protocol):
    """A learner that wants to know how many labels it learns while a row waits."""

    def expect_delay(self, rows: int) -> None: ...


class ExpectsStream(Protocol):
    """A learner that must see a stream's columns before it starts, as MOA's do."""

    def expect_stream(self, blocks: Iterable[Block], source: Any) -> None: ...


class ExpectsOrder(Protocol):
    """A learner that needs the classes from lowest to highest, which a stream may state."""

    def expect_order(self, class_order: Sequence[Any]) -> None: ...


class GivesIntervals(Protocol):
    """A regressor that has prediction intervals."""

    def predict_interval_one(self, x: Row, level: float = ...) -> tuple[float, float]: ...


class Explains(Protocol):
    """A learner that can name the rules behind a prediction."""

    def explain_one(self, x: Row) -> Explanation: ...


class KeepsRecipe(Protocol):
    """A learner that remembers how its rows were read, and applies that to each."""

    @property
    def recipe(self) -> Recipe: ...


class Freezes(Protocol):
    """A learner that can fit a card for use without further learning."""

    def freeze(self, *, lines: int | None = ..., scale: Any = ...) -> RuleSet: ...


class KeepsCard(Protocol):
    """A learner whose card changes with each label."""

    def current_card(self) -> RuleSet: ...

    def itemised_one(self, x: Row) -> tuple[list[str], list[dict[str, Any]], Any]: ...

    def population(self) -> Population | None: ...


def offers(model: object, protocol: type) -> bool:
    """Tell whether a model has all the methods of one of these protocols.

    `isinstance` will not do: it is slow, and a River pipeline passes for its last step.
    """
    return all(hasattr(model, name) for name in vars(protocol) if not name.startswith("_"))
