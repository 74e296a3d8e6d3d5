"""Trying a study's parts on a few rows, so that a mistake is found before anything runs."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator
from typing import Any

from evaluators.experiments import provenance
from evaluators.experiments.cell import Cell, options_of, takes_limit
from evaluators.experiments.entries import Blueprint
from evaluators.experiments.objects import ObjectSpec, arguments_of
from streamrules import arguments, plugins
from streamrules.errors import InputError, listing, warn
from streamrules.plugins import Spec, seeds
from streamrules.plugins.finding import OWN_PACKAGES
from streamrules.streams.stream import is_endless
from streamrules.streams.targets import task_of_stream

ROWS = 300
_REMEDY = f'give the argument that takes its seed the value "{seeds.THE_SEED}"'


def check_evaluator(spec: Spec) -> None:
    evaluate, options = plugins.find("evaluator", spec.name), options_of(spec, 0)
    if not takes_limit(evaluate):
        arguments.optional_whole("limit", options.pop("limit", None), 1)
    plugins.check_arguments(evaluate, Spec(spec.name, options))
    if check := getattr(evaluate, "check_settings", None):
        check(**{name: options[name] for name in spec.arguments if name in options})


def check_stream(cell: Cell, study_seeds: list[int]) -> None:
    if is_endless(cell.build_stream()) and cell.limit is None:
        raise InputError("this stream never ends; give it a limit, or set evaluator.limit")
    blueprint = cell.stream.blueprint
    pinned = _warn_if_pinned(f"streams.{cell.stream.name}", "generator", blueprint, study_seeds)
    if not (foreign := _foreign("generator", blueprint)):
        return
    if len({_digest(cell, min(ROWS, cell.limit or ROWS)) for _ in range(2)}) > 1:
        raise InputError(f"its rows differ from run to run, whatever the seed; {_REMEDY}")
    takes_seed = any(seeds.seeds_for(maker, 0) for maker in foreign)
    if takes_seed and not pinned and len(study_seeds) > 1 and _same_rows(cell, *study_seeds[:2]):
        raise InputError(
            f"it takes a seed, but has the same rows for the seeds {listing(study_seeds[:2])}; "
            "if that is meant, give it a seed of its own"
        )


def check_learner(cell: Cell, study_seeds: list[int]) -> None:
    with cell.surroundings():
        task = task_of_stream(cell.build_stream())
        learner = cell.build_learner(task)
    if not (hasattr(learner, "learn_one") or hasattr(learner, "fit")):
        raise InputError(f"a {type(learner).__name__} is not a learner: it lacks learn_one")
    blueprint = cell.learner.blueprint
    _warn_if_pinned(f"learners.{cell.learner.name}", "learner", blueprint, study_seeds)
    if _foreign("learner", blueprint) and len({_answers(cell, task) for _ in range(2)}) > 1:
        raise InputError(f"its answers differ from run to run, whatever the seed; {_REMEDY}")


def _makers(kind: plugins.Kind, blueprint: Blueprint) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Yield each class or function in a blueprint, with the arguments that the user gave it."""
    for part in blueprint.within() if isinstance(blueprint, Spec) else [blueprint]:
        if isinstance(part, Spec):
            yield plugins.find(kind, part.name), dict(part.arguments)
        elif isinstance(part, ObjectSpec) and not isinstance(part.value, list | tuple):
            held = {} if part.is_maker else arguments_of(part.value) or {}
            yield part.maker, seeds.without_defaults(part.maker, held) | dict(part.arguments)


def _foreign(kind: plugins.Kind, blueprint: Blueprint) -> list[Any]:
    """Return the makers whose use of seeds our own tests do not vouch for."""
    makers = (
        m.func if isinstance(m, functools.partial) else m for m, _ in _makers(kind, blueprint)
    )
    return [maker for maker in makers if maker.__module__.partition(".")[0] not in OWN_PACKAGES]


def _warn_if_pinned(
    key: str, kind: plugins.Kind, blueprint: Blueprint, study_seeds: list[int]
) -> bool:
    pinned = [
        name
        for maker, given in _makers(kind, blueprint)
        for name in seeds.seeds_for(maker, 0)
        if given.get(name) not in (None, seeds.THE_SEED)
    ]
    if pinned and len(study_seeds) > 1:
        warn(f"{key} has its own {pinned[0]}, which the study's seeds do not change")
    return bool(pinned)


def _digest(cell: Cell, limit: int | None) -> str:
    with cell.surroundings():
        return provenance.digest_of_rows(cell.build_stream(), limit)


def _same_rows(cell: Cell, *two: int) -> bool:
    """Read ever more rows, since most streams differ from their first."""
    cells = [dataclasses.replace(cell, seed=seed) for seed in two]
    limits = (min(ROWS, cell.limit or ROWS), cell.limit)
    return all(_digest(cells[0], limit) == _digest(cells[1], limit) for limit in limits)


def _answers(cell: Cell, task: str | None) -> str | None:
    answers = []
    try:
        with cell.surroundings():
            learner = cell.build_learner(task)
            for x, y, *_ in itertools.islice(cell.build_stream(), ROWS):
                answers.append(learner.predict_one(x))
                if y is not None:
                    learner.learn_one(x, y)
    except Exception:  # The learner's cells will report it, and the others can go on.
        return None
    return repr(answers)
