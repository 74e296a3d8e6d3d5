"""Reaching the learner inside wrappers and pipelines."""

from typing import Any


def innermost(model: Any) -> Any:
    while True:
        if hasattr(model, "_wrapped_model"):
            model = model._wrapped_model
        elif isinstance(getattr(model, "steps", None), dict):
            model = list(model.steps.values())[-1]
        else:
            return model
