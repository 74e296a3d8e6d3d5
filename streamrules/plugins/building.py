"""Making a learner or a stream from its spec."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from streamrules.errors import InputError, unknown
from streamrules.plugins.finding import find
from streamrules.plugins.specs import MOA, Kind, Spec, registered

_Function = TypeVar("_Function", bound=Callable[..., Any])


def build(kind: Kind, spec: Spec) -> Any:
    built = build_part(kind, spec)
    if kind == "learner" and not (hasattr(built, "predict_one") or hasattr(built, "predict")):
        raise InputError(f"{spec.name} is not a classifier or a regressor: it lacks predict_one")
    return built


def build_part(kind: Kind, value: Any) -> Any:
    """Make whatever a spec names, such as a transformer, with the specs among its arguments."""
    if isinstance(value, list):
        return [build_part(kind, item) for item in value]
    if not isinstance(value, Spec):
        return value
    factory = find(kind, value.name)
    check_arguments(factory, value)
    try:
        return call(factory, {key: build_part(kind, own) for key, own in value.arguments.items()})
    except (TypeError, ValueError) as error:
        raise InputError(f"{value.name}: {error}") from error


def call(factory: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """Call with arguments by name, even those like a pipeline's `*steps`."""
    parameters = inspect.signature(factory).parameters.values() if arguments else ()
    starred = {p.name for p in parameters if p.kind is p.VAR_POSITIONAL}
    positional = [item for name in starred for item in arguments.get(name, ())]
    return factory(*positional, **{k: v for k, v in arguments.items() if k not in starred})


def for_task(spec: Spec, task: str | None) -> Spec:
    """Let a name such as `scorecard` stand for its regression form, where that is the task."""
    if task != "regression":
        return spec
    if spec.name.startswith(MOA):
        return spec.given({"task": task})
    name = f"{spec.name}_regressor"
    inner = {key: _for_task(value, task) for key, value in spec.arguments.items()}
    return Spec(name if name in registered("learner") else spec.name, inner)


def _for_task(value: Any, task: str) -> Any:
    if isinstance(value, list):
        return [_for_task(item, task) for item in value]
    return for_task(value, task) if isinstance(value, Spec) else value


def evaluator(
    check_settings: Callable[..., None], measures: tuple[str, ...]
) -> Callable[[_Function], _Function]:
    """Give an evaluator the two attributes against which experiment files are checked."""

    def describe(function: Any) -> Any:
        function.check_settings, function.measures = check_settings, measures
        return function

    return describe


def check_arguments(function: Callable[..., Any], spec: Spec) -> None:
    parameters = inspect.signature(function).parameters if spec.arguments else {}
    if not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
        for key in spec.arguments:
            if key not in parameters:
                raise unknown(f"{spec.name} argument", key, parameters)
