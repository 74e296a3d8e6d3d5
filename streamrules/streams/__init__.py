"""Streams of blocks: their base class, their task, and their rows with known outcomes."""
