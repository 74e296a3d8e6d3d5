"""MOA's learners as River learners, through CapyMOA."""
