"""The lasting member, which is fitted to the whole past, and freezing."""
