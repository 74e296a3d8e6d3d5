"""Ordered classes and monotone features."""
