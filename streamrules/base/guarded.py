"""Models that stay whole under threads, copying, interruptions and changes to their arguments."""

import contextlib
import copy
import dataclasses
import inspect
import threading
from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeVar

from river import base

from streamrules.errors import InputError, warn
from streamrules.pickling import picklable

_Result = TypeVar("_Result")
_Learner = TypeVar("_Learner", bound=type[base.Base])


def no_undo() -> None:
    """Stand in for an undo. It marks that only maintenance may be pending."""


def saved_attributes(model: object) -> set[str]:
    """Return the names of the attributes that hold what a model has learned."""
    return set().union(*(vars(base).get("_saved_attributes", ()) for base in type(model).__mro__))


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
    _last_attribute: ClassVar[str]
    """An attribute that the constructor sets at its end."""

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
                self._warn(self._warnings.pop(0))
            return result

    def _warn(self, warning: str) -> None:
        warn(warning)

    def _recover(self) -> None:
        """Repair what an interrupted update left, before the model is read."""
        if self._undo is not None and not self._updating:
            with contextlib.suppress(MemoryError):  # It can answer without its maintenance.
                self._update(no_undo)

    def _repair(self) -> None:
        """Take back what an interrupted update left half done."""
        if self._undo is not None:
            self._undo()
            self._finish()

    def _finish(self) -> None:
        """Complete an update by doing any maintenance that is due."""
        self._undo = no_undo
        self._maintain()
        self._undo = None

    def _maintain(self) -> None:
        """Do any occasional work that is due. If this is interrupted, it is called again."""

    def _has_learned(self) -> bool:
        raise NotImplementedError

    def _set_argument(self, argument: "_Argument", value: object) -> None:
        attributes, name = vars(self), argument.name

        def change() -> None:
            settings = {key: attributes[key] for key in argument.all_names} | {name: value}
            fresh = vars(argument.learner(**settings))
            if not self._has_learned():
                attributes.update(fresh)
            elif name in self._mutable_attributes:
                attributes[name] = fresh[name]
                self._argument_changed()
            elif fresh[name] != attributes[name]:
                raise InputError(
                    f"{name} cannot change once {self} has learned; "
                    f"start a new model with clone({{{name!r}: {value!r}}})"
                )

        if attributes.keys() >= {self._last_attribute, *argument.all_names}:
            self._update(change)
        else:  # The constructor is still running.
            attributes[name] = value

    def _argument_changed(self) -> None:
        """Pass on to the state a change to one of the `_mutable_attributes`."""

    def __getstate__(self) -> dict[str, Any]:
        return self._update(copy.deepcopy, vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._start_guarding()
        vars(self).update(state)
        self._undo = no_undo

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


def locked_arguments(learner: _Learner) -> _Learner:
    """Make assignment to a `Guarded` learner's arguments either take full effect, or be refused.

    Any may change before the first row. After it, only the `_mutable_attributes` may.
    """
    names = list(inspect.signature(learner).parameters)
    for name in names:
        setattr(learner, name, _Argument(learner, names, name))
    return learner


@dataclasses.dataclass(eq=False)
class _Argument:
    """A descriptor without `__get__`, so that reading the argument costs nothing extra."""

    learner: type
    all_names: list[str]
    name: str

    def __set__(self, model: Guarded, value: object) -> None:
        model._set_argument(self, value)  # noqa: SLF001
