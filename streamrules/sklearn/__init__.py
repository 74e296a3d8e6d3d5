"""Cards as scikit-learn estimators, fitted to a whole table."""

from streamrules.sklearn.classifier import CardClassifier
from streamrules.sklearn.regressor import CardRegressor

__all__ = ["CardClassifier", "CardRegressor"]
