"""Measures that the evaluators and the service share."""
