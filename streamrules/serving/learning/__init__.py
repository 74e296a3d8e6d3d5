"""Serving a model that learns: its waiting rows, its labels, and its files."""
