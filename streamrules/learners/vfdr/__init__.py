"""Very Fast Decision Rules."""
