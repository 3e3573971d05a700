"""Online regressors."""

from streamts.regression.rls import RLSRegressor

__all__ = ["RLSRegressor"]
