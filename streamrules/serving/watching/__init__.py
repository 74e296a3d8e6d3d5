"""Watching what is served, and deciding what its owner must be told."""
