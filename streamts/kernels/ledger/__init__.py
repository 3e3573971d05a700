"""Forecasts that await their values, and the calibration that their errors give."""
