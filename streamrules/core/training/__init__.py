"""Taking a learner through rows: when each label is due, and how updates stay whole."""
