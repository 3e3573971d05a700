"""An adaptive neuro-fuzzy inference system that learns one event at a time."""

from streamts.regression.anfis.model import ANFISRegressor
from streamts.regression.anfis.reading import FuzzySet, Rule

__all__ = ["ANFISRegressor", "FuzzySet", "Rule"]
