"""The digest of a plugin's code."""

from evaluators.experiments.provenance import digest_of_code as digest

__all__ = ["digest"]
