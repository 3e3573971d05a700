"""Combines the pool with cheap candidates, by weights that a trained network gives."""
