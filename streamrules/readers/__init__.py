"""Data files as streams."""
