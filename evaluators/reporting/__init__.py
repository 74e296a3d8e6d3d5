"""Showing results as tables, plots, HTML pages and files of predictions."""

from evaluators.reporting.options import chosen_learners as chosen_learners
from evaluators.reporting.options import figure_size as figure_size
