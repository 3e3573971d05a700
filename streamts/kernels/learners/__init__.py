"""Regressors, which also learn inside an ARIMA core."""
