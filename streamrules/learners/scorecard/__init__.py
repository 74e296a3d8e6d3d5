"""Scorecard: terms (what is tested), filters (their points) and search (which terms)."""
