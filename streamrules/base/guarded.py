"""Models that stay whole under threads, copying, interruptions and changes to their arguments."""

import contextlib
import copy
import inspect
import threading
from collections.abc import Callable
from typing import Any, Self, TypeVar

from river import base

from streamrules.errors import InputError, warn
from streamrules.pickling import picklable

_Result = TypeVar("_Result")


def nothing() -> None:
    """Stand in for an undo where only maintenance may be outstanding."""


@picklable
class Guarded(base.Base):
    """A model whose calls take turns, and whose updates can be cut back to whole rows.

    An update runs inside `_update`. Before each change that takes more than one step, it leaves
    in `_undo` a function that would take that change back, and may safely be run twice.
    """

    __slots__ = ("_lock", "_undo", "_updating", "_warnings")  # River copies all of `__dict__`.
    _lock: threading.RLock
    _undo: Callable[[], object] | None
    _updating: bool
    _warnings: list[str]

    def __new__(cls, *_: Any, **__: Any) -> Self:
        model = super().__new__(cls)
        model._start_guarding()
        return model

    def _start_guarding(self) -> None:
        self._lock, self._warnings = threading.RLock(), []
        self._undo, self._updating = None, False

    def _update(self, change: Callable[..., _Result], *arguments: Any) -> _Result:
        """Make a change under the lock. Its warnings come last, since a filter may raise them."""
        with self._lock:
            if self._updating:
                raise RuntimeError(
                    "the model cannot be changed or saved in the middle of an update"
                )
            try:
                self._updating = True
                self._repair()
                result = change(*arguments)
                if self._undo is not None:
                    self._finish()
                self._updating = False
            except BaseException:
                self._updating = False
                raise
            while self._warnings:
                warn(self._warnings.pop(0))
            return result

    def _settle(self) -> None:
        """Repair what an interrupted update left, before the model is read."""
        if self._undo is not None and not self._updating:
            with contextlib.suppress(MemoryError):  # It can answer without its maintenance.
                self._update(nothing)

    def _repair(self) -> None:
        """Take back what an interrupted update left half done."""
        if self._undo is not None:
            self._undo()
            self._finish()

    def _finish(self) -> None:
        """Complete an update by doing any maintenance that is due."""
        self._undo = nothing
        self._maintain()
        self._undo = None

    def _maintain(self) -> None:
        """Do any occasional work that is due. If this is interrupted, it is called again."""

    def _argument_changed(self) -> None:
        """Pass on to the state a change to one of the `_mutable_attributes`."""

    def __getstate__(self) -> dict[str, Any]:
        return self._update(copy.deepcopy, vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._start_guarding()
        vars(self).update(state)
        self._undo = nothing

    def __copy__(self) -> Self:
        return copy.deepcopy(self)

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """Return a fresh model with the same arguments, or with `include_attributes`, a copy."""
        if not include_attributes:
            return super().clone(new_params)
        duplicate = copy.deepcopy(self)
        for name, value in (new_params or {}).items():
            setattr(duplicate, name, value)
        return duplicate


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
        name, attributes = self._name, vars(model)
        fresh = vars(self._learner(**{key: attributes[key] for key in self._names} | {name: value}))
        if not model._has_learned():
            attributes.update(fresh)
        elif name in model._mutable_attributes:
            attributes[name] = fresh[name]
            model._argument_changed()
        elif fresh[name] != attributes[name]:
            raise InputError(
                f"{name} cannot change once {model} has learned; "
                f"start a new model with clone({{{name!r}: {value!r}}})"
            )
