"""Synthetic streams."""

from generators.sea import SEA

__all__ = ["SEA"]
