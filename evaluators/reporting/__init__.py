"""Showing results as plots, HTML pages and files of predictions."""
