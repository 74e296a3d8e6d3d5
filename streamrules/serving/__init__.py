"""A model in service: the rows that wait for a label, and the JSON Lines front."""
