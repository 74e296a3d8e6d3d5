"""Keeping a model's arguments in step with the state that was made from them."""

import inspect
from typing import Any, TypeVar

from streamrules.errors import InputError

_Learner = TypeVar("_Learner", bound=type)


def locked_arguments(learner: _Learner) -> _Learner:
    """Make assignment to a learner's arguments either take full effect, or be refused.

    Any may change before the first row. After it, only the `_mutable_attributes` may. The
    class is `Guarded`, and names in `_last_attribute` one that its constructor sets at the end.
    """
    names = list(inspect.signature(learner).parameters)
    for name in names:
        setattr(learner, name, _Argument(learner, names, name))
    return learner


class _Argument:
    """A descriptor without `__get__`, so that reading the argument costs nothing extra."""

    def __init__(self, learner: type, names: list[str], name: str) -> None:
        self._learner, self._names, self._name = learner, names, name

    def __set__(self, model: Any, value: Any) -> None:
        if vars(model).keys() >= {model._last_attribute, *self._names}:
            model._update(self._change, model, value)
        else:  # The constructor is still running.
            vars(model)[self._name] = value

    def _change(self, model: Any, value: Any) -> None:
        name, own = self._name, vars(model)
        fresh = vars(self._learner(**{key: own[key] for key in self._names} | {name: value}))
        if not model._has_learned():
            own.update(fresh)
        elif name in model._mutable_attributes:
            own[name] = fresh[name]
            model._argument_changed()
        elif fresh[name] != own[name]:
            raise InputError(
                f"{name} cannot change once {model} has learned; "
                f"start a new model with clone({{{name!r}: {value!r}}})"
            )
