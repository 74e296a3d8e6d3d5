"""How a model's rows are read, as data, and the features that this derives."""

from streamrules.recipe.recipe import Recipe

__all__ = ["Recipe"]
