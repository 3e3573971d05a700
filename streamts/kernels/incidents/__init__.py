"""Telling incidents from the ordinary ups and downs of a series."""
