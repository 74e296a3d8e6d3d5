"""Cards as scikit-learn estimators, fitted to a whole table."""

from streamrules.sklearn.classifier import CardClassifier

__all__ = ["CardClassifier"]
