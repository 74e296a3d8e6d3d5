"""Compiled code that several learners share."""
