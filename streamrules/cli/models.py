"""Opening models and cards for the commands, with any costs that a file gives them."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import streamrules
from streamrules import arguments, plugins
from streamrules.base import inspection, modelfile
from streamrules.base.modelfile import is_card
from streamrules.cli.options import length
from streamrules.data.values import Label
from streamrules.errors import InputError
from streamrules.logs.recipe import Recipe
from streamrules.rules import RuleSet

if TYPE_CHECKING:
    from streamrules.readers.options import Layout

# Learners are named through `streamrules`, which imports them on first use: a card needs none.
DEFAULT_LEARNER = "scorecard"


def new_learner(spec: str, task: str | None) -> Any:
    """Build the learner that a spec names, or its counterpart for this task."""
    return plugins.build("learner", plugins.for_task(plugins.Spec.parse(spec), task))


def bare(model: Any) -> Any:
    """Return the model without its costs."""
    return bare(model.learner) if type(model) is streamrules.CostSensitive else model


def check_rule_learner(model: object, name: object) -> None:
    """Refuse a model that is not one of our rule learners."""
    from streamrules.base.readable import ReadableLearner

    if not issubclass(type(bare(model)), ReadableLearner):
        raise InputError(f"{name} is not a rule learner, which this command needs")


def with_costs(
    model: Any, path: Path | None, labels: Iterable[Label] = (), locale: Layout | None = None
) -> Any:
    """Replace a model's costs by a file's. `labels` from its stream show if classes are text."""
    if path is None:
        return model
    learner = bare(model)
    classes = (*inspection.classes_of(learner), *labels)
    return streamrules.CostSensitive(learner, _costs_in(path, classes, locale))


def open_model(
    path: Path, costs: Path | None = None, locale: Layout | None = None
) -> tuple[Any, dict[str, Any]]:
    """Return the model in a file, and what the file keeps beside it."""
    if is_card(path):
        raise InputError(f"{path} is a card, which no longer learns; this needs a model file")
    model, extra = modelfile.read(path)
    check_rule_learner(model, path)
    return with_costs(model, costs, locale=locale), extra


def open_or_start(
    path: Path, spec: str | None, task: str | None, costs: Path | None
) -> tuple[Any, dict[str, Any]]:
    """Return a model to serve, new if there is no file, and what a service kept beside it."""
    from streamrules.streams import targets

    if task is not None:
        arguments.one_of("--task", task, *targets.TASKS)
    model, extra = open_model(path, costs) if path.exists() else (None, {})
    model_task = task if model is None else targets.task_of_learner(model)
    fresh = new_learner(spec or DEFAULT_LEARNER, model_task)
    if model is None:
        check_rule_learner(fresh, spec)
        model = with_costs(fresh, costs)
    elif spec and not modelfile.same_settings(bare(model), fresh):
        raise InputError(f"{path} holds another learner than {spec}; leave out --learner to resume")
    if task not in (None, targets.task_of_learner(model)):
        raise InputError(f"the learner is for {targets.task_of_learner(model)}, not for {task}")
    return model, extra


def timing(delay: str | None, otherwise: str | None) -> Recipe:
    """Check a service's --delay and --otherwise."""
    if delay is not None and isinstance(length(delay), int):
        raise InputError(
            f"--delay goes by the clock here, so give a unit, as in {delay}s or {delay}d"
        )
    return Recipe(delay=delay, otherwise=otherwise)


def open_card(path: Path, costs: Path | None = None, locale: Layout | None = None) -> RuleSet:
    """Return the card in a file."""
    return card_with_costs(streamrules.load_rules(path), costs, locale)


def card_with_costs(card: RuleSet, costs: Path | None, locale: Layout | None) -> RuleSet:
    """Give a card the costs in a file, in place of any that it has."""
    return card if costs is None else card.with_costs(_costs_in(costs, card.classes, locale))


def _costs_in(path: Path, classes: Iterable[Label], locale: Layout | None) -> Any:
    from streamrules.readers.costs import read_costs

    return read_costs(path, any(isinstance(label, str) for label in classes), locale)
