"""Rule sets as text, tables, JSON and SQL."""
