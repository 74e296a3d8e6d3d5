"""The stream learners."""
