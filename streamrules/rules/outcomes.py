"""Joined into `rule`."""

from streamrules.rules.rule import FARTHEST as FARTHEST
from streamrules.rules.rule import Distribution as Distribution
from streamrules.rules.rule import Frequencies as Frequencies
from streamrules.rules.rule import Gaussian as Gaussian
from streamrules.rules.rule import NaiveBayes as NaiveBayes
from streamrules.rules.rule import Points as Points
from streamrules.rules.rule import Slope as Slope
