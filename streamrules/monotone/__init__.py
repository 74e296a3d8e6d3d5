"""Batch classifiers for ordered classes, with scikit-learn's interface."""

from streamrules.monotone.ehsmc import EHSMC
from streamrules.monotone.knn import MonotoneKNN
from streamrules.monotone.mid import MID
from streamrules.monotone.olm import OLM
from streamrules.monotone.osdl import OSDL

__all__ = ["EHSMC", "MID", "OLM", "OSDL", "MonotoneKNN"]
