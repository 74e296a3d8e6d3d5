"""Features from what each customer or other key did in a table of events. See docs/events.md."""
