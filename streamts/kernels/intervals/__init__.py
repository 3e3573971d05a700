"""Ranges around a forecast, calibrated as values arrive."""
