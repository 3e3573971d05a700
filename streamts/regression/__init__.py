"""Online regressors."""

from streamts.regression.anfis import ANFISRegressor
from streamts.regression.rls import RLSRegressor

__all__ = ["ANFISRegressor", "RLSRegressor"]
