"""Trains AutoForecaster's blend on simulated series. It is not part of the package."""
