"""From a column's cells to its values: numbers, categories, labels, ids and times."""
