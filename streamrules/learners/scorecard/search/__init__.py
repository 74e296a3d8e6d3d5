"""The search for the terms that the recent rows call for."""
