"""What every row changes: the points of the terms, and the blend that is served."""
