"""Joined into `population`."""

from streamrules.rules.population import DECIMALS as DECIMALS
from streamrules.rules.population import population_of
from streamrules.rules.population import spread_of as spread_of

population = population_of
