"""Turning a learner's answers into measures."""
