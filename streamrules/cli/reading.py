"""The flags of `read`, which are in `options`."""

from streamrules.cli.options import FOR_SCORING, companions, flags, given

__all__ = ["FOR_SCORING", "companions", "flags", "given"]
