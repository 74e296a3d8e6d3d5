"""The measures and findings that the evaluators and the service share. An undefined one is NaN."""

from streamrules.measures.meanings import without_nan as without_nan
