"""Batch learners, discretisation and costs, fitted into a stream."""
