"""The bases of the built-in learners, which are arrays plus kernels."""
