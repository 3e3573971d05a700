"""Classifiers that learn one event at a time."""

from streamts.classification.anfis import ANFISClassifier

__all__ = ["ANFISClassifier"]
