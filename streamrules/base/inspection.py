"""Looking inside any model: its layers, rules, size, schema, recipe and history.

A model may lie deep in wrappers, pipelines and ensembles. It has rules if it has a method `rules()`
that returns a `RuleSet`. Its `n_rules` and `explain_one`, if any, are used since they are quicker.
"""

import pickle
from collections import UserList
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any, Protocol

from streamrules.data.block import Block
from streamrules.data.schema import Schema
from streamrules.data.values import Label, Row, format_value
from streamrules.errors import InputError
from streamrules.logs.recipe import NO_RECIPE, Recipe
from streamrules.rules import EnsembleRules, Explanation, Population, RuleSet
from streamrules.rules.ensemble_rules import Rules


class ExpectsDelay(Protocol):
    """A learner that wants to know how many labels it learns while a row waits."""

    def expect_delay(self, rows: int) -> None: ...


class ExpectsStream(Protocol):
    """A learner that must see a stream's columns before it starts, as MOA's do."""

    def expect_stream(self, blocks: Iterable[Block], source: Any) -> None: ...


class ExpectsOrder(Protocol):
    """A learner that needs the classes from lowest to highest, which a stream may state."""

    def expect_order(self, class_order: Sequence[Label]) -> None: ...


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


class NoRules(InputError):
    """Raised by the `rules()` of a wrapper whose learner has none."""


def steps_of(model: Any) -> list[Any]:
    """Return a pipeline's steps, or nothing for any other model."""
    steps = getattr(model, "steps", None)
    return list(steps.values()) if isinstance(steps, dict) else []


def _members(model: Any) -> list[Any] | None:
    """Return an ensemble's members. Its `_wrapped_model` is only the untrained pattern for them."""
    if isinstance(classifiers := getattr(model, "classifiers", None), Mapping):
        return list(classifiers.values())
    if not issubclass(type(model), UserList):
        return None
    # River's random patches hold each member in a helper that is no estimator.
    return [
        member if hasattr(member, "clone") else getattr(member, "model", member) for member in model
    ]


def layers(model: Any) -> Iterator[Any]:
    """Yield a model, then what it wraps, and so on down to a learner or an ensemble."""
    yield model
    if _members(model) is None:
        if steps := steps_of(model):
            yield from layers(steps[-1])
        elif hasattr(model, "_wrapped_model"):
            yield from layers(model._wrapped_model)  # noqa: SLF001


def parts(model: Any) -> Iterator[Any]:
    """Yield a model's layers, and then those of each member if it is an ensemble."""
    yield from layers(model)
    for member in _members(innermost(model)) or ():
        yield from parts(member)


def innermost(model: Any) -> Any:
    """Return the learner or the ensemble inside all of a model's wrappers and pipelines."""
    return list(layers(model))[-1]


def rule_holders(model: Any) -> list[tuple[Any, list[Any]]]:
    """Return each learner in a model that offers rules, with the transformers on the way to it."""
    chain = list(layers(model))
    transformers = [step for layer in chain for step in steps_of(layer)[:-1]]
    if members := _members(chain[-1]):
        inner = (pair for member in members for pair in rule_holders(member))
        return [(learner, transformers + further) for learner, further in inner]
    return [(layer, transformers) for layer in chain if callable(getattr(layer, "rules", 0))][-1:]


def classes_of(model: Any) -> tuple[Label, ...]:
    """Return the classes that a model has met, or none if it does not say."""
    return tuple(getattr(innermost(model), "classes", ()))


def _reached_unchanged(model: Any) -> Any:
    """Return the innermost learner, or None if a pipeline transforms the rows on their way."""
    chain = list(layers(model))
    return None if any(map(steps_of, chain)) else chain[-1]


def schema_of(model: Any) -> Schema | None:
    """Return the schema that a model's rows reach unchanged, if it has one."""
    schema = getattr(_reached_unchanged(model), "schema", None)
    return schema if isinstance(schema, Schema) else None


def recipe_holder(model: Any) -> Any:
    """Return the learner that keeps a model's recipe: one of ours that its rows reach unchanged."""
    learner = _reached_unchanged(model)
    return learner if offers(type(learner), KeepsRecipe) else None


def recipe_of(model: Any) -> Recipe:
    """Return a model's recipe, which is empty if it keeps none."""
    return NO_RECIPE if (holder := recipe_holder(model)) is None else holder.recipe


def keep_history(model: Any, history: object) -> None:
    """Give a model the history of its keys, if it is one that keeps a recipe."""
    if (holder := recipe_holder(model)) is not None:
        holder.key_history = history


def history_of(model: Any) -> Any:
    """Return the history of a model's keys, if it keeps one."""
    return getattr(recipe_holder(model), "key_history", None)


def tell_horizon(model: Any, horizon: int) -> None:
    """Pass the horizon to each part of a model that has `expect_delay`."""
    for part in parts(model):
        if offers(type(part), ExpectsDelay):
            part.expect_delay(horizon)


def uses_horizon(model: Any) -> bool:
    """Tell whether some part of a model makes use of the horizon."""
    kinds = (type(part) for part in parts(model) if not getattr(part, "only_relays_horizon", False))
    return any(offers(kind, ExpectsDelay) for kind in kinds)


def rules_of(model: Any) -> Rules | None:
    """Return the rules of a learner, or of any pipeline, wrapper or ensemble around learners.

    The result is None if there are none. Behind a pipeline, rules speak of transformed features.

    >>> from streamrules import IDRA, Discretizer
    >>> model = Discretizer(bins=2, warmup=2) | IDRA(warmup=6)
    >>> for age in [20, 60] * 4:
    ...     model.learn_one({"age": age}, age > 40)
    >>> print(rules_of(model)[0])
    IF age = (-inf, 20]
    """
    for layer in layers(model):
        if callable(getattr(layer, "rules", None)):
            try:
                rules = layer.rules()
            except NoRules:
                return None
            return rules if isinstance(rules, RuleSet | EnsembleRules) else None
    by_member = [rules_of(member) for member in _members(layer) or ()]
    if all(rules is None for rules in by_member):
        return None
    return EnsembleRules(tuple(by_member), classes=_classes_of_members(layer))


def _classes_of_members(ensemble: Any) -> tuple[str, ...]:
    """Return what each member means by True, if an ensemble divides the classes among them."""
    from river import multiclass

    if isinstance(ensemble, multiclass.OneVsRestClassifier):
        return tuple(map(format_value, ensemble.classifiers))
    if isinstance(ensemble, multiclass.OneVsOneClassifier):
        pairs = ensemble.classifiers
        return tuple(f"{format_value(high)} against {format_value(low)}" for low, high in pairs)
    return ()


def explain(model: Any, x: Row) -> Explanation:
    """Explain one prediction, taking the row through any transformers on the way."""
    for layer in layers(model):
        for step in steps_of(layer)[:-1]:
            x = step.transform_one(x)
        if offers(layer, Explains):
            return layer.explain_one(x)  # type: ignore[no-any-return]
    if not isinstance(rules := rules_of(layer), RuleSet):
        raise NoRules(f"{model} has no rules that explain a prediction by themselves")
    return rules.explain_one(x)


def count_rules(model: Any) -> int | None:
    """Return the number of rules, without building them where the learner can count them."""
    learner = model if hasattr(type(model), "n_rules") else innermost(model)
    if (count := getattr(learner, "n_rules", ...)) is not ...:
        return count  # type: ignore[no-any-return]
    if members := _members(learner):
        counts = [count for count in map(count_rules, members) if count is not None]
        return sum(counts) if counts else None
    return None if (rules := rules_of(model)) is None else len(rules)


def count_parts(model: Any) -> int | None:
    """Return a model's size: its rules, or else its trees' nodes, or else its weights."""
    if (count := count_rules(model)) is not None:
        return count
    learner = innermost(model)
    if members := _members(learner):
        return sum(count_parts(member) or 0 for member in members) or None
    if isinstance(nodes := getattr(learner, "n_nodes", None), int):
        return nodes
    rules_or_weights = getattr(learner, "_rules", None) or getattr(learner, "weights", None)
    return len(rules_or_weights) if isinstance(rules_or_weights, Sized) else None


def count_bytes(model: Any) -> int | None:
    """Return a model's size when it is serialised, if it can be."""
    if hasattr(model, "n_bytes"):
        return model.n_bytes  # type: ignore[no-any-return]
    try:
        return len(pickle.dumps(model, pickle.HIGHEST_PROTOCOL))
    except (pickle.PicklingError, AttributeError, TypeError, RecursionError, InputError):
        return None
