"""A rule set as one SELECT, for several database engines."""
