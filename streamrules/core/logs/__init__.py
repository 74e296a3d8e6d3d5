"""What an event log has besides features: ids, times and durations."""
