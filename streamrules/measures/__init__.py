"""The measures and findings that the evaluators and the service share. An undefined one is NaN."""
