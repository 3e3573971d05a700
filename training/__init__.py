"""Trains AutoForecaster's network on simulated series. It is not part of the package."""
