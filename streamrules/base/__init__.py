"""The learner's contract: the base classes, how any model is driven, and model files."""
