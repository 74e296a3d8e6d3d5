"""When each label is due, and the rows that wait for theirs."""
