"""Exponential smoothing, and repeating the last season."""
