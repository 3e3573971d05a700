"""A small network that blends a forecaster with cheap candidates, and gives a distribution."""
