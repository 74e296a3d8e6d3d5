"""Taking a learner through rows, and keeping its updates whole."""
