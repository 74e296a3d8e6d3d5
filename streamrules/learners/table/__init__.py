"""The base of rule learners that are written in plain Python."""
