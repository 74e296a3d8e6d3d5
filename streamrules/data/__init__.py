"""Data in memory: what a cell means, blocks of rows, and how a learner numbers them."""
