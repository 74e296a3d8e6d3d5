"""Measuring a fixed card on later rows. See docs/validation.md."""
