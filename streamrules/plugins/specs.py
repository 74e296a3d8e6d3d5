"""A test of specs."""

from streamrules.plugins import names_a_module as names_a_module
