"""What is known at each moment of a log: its recipe, when labels are due, and history."""
