"""Wrappers: scikit-learn and MOA as stream learners, and ranges, costs or alarms around any."""
