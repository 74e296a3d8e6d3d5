"""Cards as scikit-learn estimators, fitted to a whole table."""

from streamrules.sklearn.cards import CardClassifier, CardRegressor

__all__ = ["CardClassifier", "CardRegressor"]
