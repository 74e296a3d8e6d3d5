"""Deciding whether an evaluation is of classes or of numbers."""

from collections.abc import Mapping
from typing import Any

from streamrules.errors import InputError, listing, option
from streamrules.streams.targets import CLASSIFICATION, task_of_learner, task_of_stream


def common_task(learners: Mapping[str, Any], stream: object) -> str:
    """Return the task of the learners and the stream, or say which of them does not fit."""
    tasks = {name: task for name, own in learners.items() if (task := task_of_learner(own))}
    if len(set(tasks.values())) > 1:
        kinds = {task: [name for name in tasks if tasks[name] == task] for task in tasks.values()}
        found = " and ".join(f"{listing(names)} for {task}" for task, names in kinds.items())
        raise InputError(f"learners of two kinds cannot be compared: {found}")
    given = task_of_stream(stream)
    for name, task in tasks.items():
        if given not in (None, task):
            raise mismatch(task, repr(name))
    return next(iter(tasks.values()), given or CLASSIFICATION)


def mismatch(task: str, learner: str) -> InputError:
    if task == CLASSIFICATION:
        return InputError(
            f"{learner} is a classifier, but the target is a number to predict; use a regressor, "
            "such as ScorecardRegressor or BoostingRegressor, or if each number is a class, read "
            f"the data with {option('task', task)}"
        )
    return InputError(
        f"{learner} is a regressor, but the stream's labels are classes; use a classifier, such as "
        "Scorecard"
    )
