"""Telling whether a user has replaced a method for rows, which blocks would then pass by."""

import traceback

_LIBRARIES = ("streamrules", "generators", "river")


def is_overridden(part: object, *methods: str) -> bool:
    """Tell whether a subclass, or an attribute of a learner or stream, replaces any such method.

    An override does not count while it runs, since it may itself be written in terms of blocks.
    """
    return any(_is_replaced(part, name) and not _is_running(part, name) for name in methods)


def _is_replaced(part: object, method: str) -> bool:
    if method in getattr(part, "__dict__", ()):
        return True
    owner = next((kind for kind in type(part).__mro__ if method in vars(kind)), None)
    return owner is not None and owner.__module__.partition(".")[0] not in _LIBRARIES


def _is_running(part: object, method: str) -> bool:
    code = getattr(getattr(part, method), "__code__", None)
    for frame, _ in traceback.walk_stack(None):
        # A decorated method runs as other code, but under its own name.
        is_the_method = frame.f_code is code or frame.f_code.co_name == method
        if is_the_method and frame.f_locals.get("self", part) is part:
            return True
    return False
