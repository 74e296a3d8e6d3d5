"""The sampler, which lives in `streamrules.streams.sampling`."""

from streamrules.streams.sampling import Sample, Sampler

__all__ = ["Sample", "Sampler"]
