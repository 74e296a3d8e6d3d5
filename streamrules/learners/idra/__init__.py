"""CREA, and its incremental form IDRA."""
