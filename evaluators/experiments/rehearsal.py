"""Trying a study's parts on a few rows, so that a mistake is found before anything runs."""

import dataclasses
import functools
import itertools
from typing import Any

from evaluators.experiments import provenance
from evaluators.experiments.blueprints import Blueprint, ObjectSpec, parts_of
from evaluators.experiments.cell import Cell, options_of, takes_limit
from streamrules import arguments, plugins
from streamrules.errors import InputError, listing, warn
from streamrules.plugins import Spec, seeds
from streamrules.plugins.finding import OUR_PACKAGES, Factory
from streamrules.plugins.specs import check_arguments
from streamrules.streams.stream import is_endless
from streamrules.streams.targets import task_of_stream

ROWS = 300
_REMEDY = f'give the argument that takes its seed the value "{seeds.THE_SEED}"'
_Calls = list[tuple[Factory, dict[str, Any]]]


def check_evaluator(spec: Spec) -> None:
    """Refuse options that an evaluator does not take, or that its own check refuses."""
    evaluate = plugins.find("evaluator", spec.name)
    options = options_of(spec, 0)
    if not takes_limit(evaluate):
        arguments.optional_whole("limit", options.pop("limit", None), 1)
    check_arguments(evaluate, spec.name, options)
    if check := getattr(evaluate, "check_settings", None):
        check(**{name: options[name] for name in spec.arguments if name in options})


def check_stream(cell: Cell, study_seeds: list[int]) -> None:
    """Refuse a stream that never ends, or whose rows the seed does not decide."""
    if is_endless(cell.build_stream()) and cell.limit is None:
        raise InputError("this stream never ends; give it a limit, or set evaluator.limit")
    calls = _calls_in("generator", cell.stream.blueprint)
    is_pinned = _warn_if_pinned(f"streams.{cell.stream.name}", calls, study_seeds)
    if not (foreign := _foreign_factories(calls)):
        return
    few = min(ROWS, cell.limit or ROWS)
    if not _same_rows(cell, [cell.seed, cell.seed], few):
        raise InputError(f"its rows differ from run to run, whatever the seed; {_REMEDY}")
    takes_seed = any(seeds.seeds_for(factory, 0) for factory in foreign)
    if is_pinned or not takes_seed or len(two_seeds := study_seeds[:2]) < 2:
        return
    # Most streams differ within their first rows, and need not be read whole.
    if _same_rows(cell, two_seeds, few) and _same_rows(cell, two_seeds, cell.limit):
        raise InputError(
            f"it takes a seed, but has the same rows for the seeds {listing(two_seeds)}; "
            "if that is meant, give it a seed of its own"
        )


def check_learner(cell: Cell, study_seeds: list[int]) -> None:
    """Refuse what is no learner, or one whose answers the seed does not decide."""
    with cell.surroundings():
        task = task_of_stream(cell.build_stream())
        learner = cell.build_learner(task)
    if not (hasattr(learner, "learn_one") or hasattr(learner, "fit")):
        raise InputError(f"a {type(learner).__name__} is not a learner: it lacks learn_one")
    calls = _calls_in("learner", cell.learner.blueprint)
    _warn_if_pinned(f"learners.{cell.learner.name}", calls, study_seeds)
    if _foreign_factories(calls) and _first_answers(cell, task) != _first_answers(cell, task):
        raise InputError(f"its answers differ from run to run, whatever the seed; {_REMEDY}")


def _calls_in(kind: plugins.Kind, blueprint: Blueprint) -> _Calls:
    """List each class or function in a blueprint, with the arguments that the user gave it."""
    calls = []
    for part in parts_of(blueprint, Spec, ObjectSpec):
        if isinstance(part, Spec):
            calls.append((plugins.find(kind, part.name), dict(part.arguments)))
        elif not isinstance(part.given, list | tuple):
            held = {} if part.is_factory else seeds.arguments_of(part.given) or {}
            calls.append(
                (part.factory, seeds.without_defaults(part.factory, held) | part.arguments)
            )
    return calls


def _foreign_factories(calls: _Calls) -> list[Factory]:
    """Return the classes and functions whose use of seeds our own tests do not vouch for."""
    factories = (f.func if isinstance(f, functools.partial) else f for f, _ in calls)
    return [f for f in factories if f.__module__.partition(".")[0] not in OUR_PACKAGES]


def _warn_if_pinned(key: str, calls: _Calls, study_seeds: list[int]) -> bool:
    """Tell whether the user gave a seed, and warn if that keeps several seeds from differing."""
    pinned = [
        name
        for factory, given in calls
        for name in seeds.seeds_for(factory, 0)
        if given.get(name) not in (None, seeds.THE_SEED)
    ]
    if pinned and len(study_seeds) > 1:
        warn(f"{key} has its own {pinned[0]}, which the study's seeds do not change")
    return bool(pinned)


def _same_rows(cell: Cell, two_seeds: list[int], limit: int | None) -> bool:
    digests = set()
    for trial in (dataclasses.replace(cell, seed=seed) for seed in two_seeds):
        with trial.surroundings():
            digests.add(provenance.digest_of_rows(trial.build_stream(), limit))
    return len(digests) == 1


def _first_answers(cell: Cell, task: str | None) -> str | None:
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
