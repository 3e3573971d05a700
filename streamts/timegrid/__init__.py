"""Time on a grid of equal steps: frequencies, zones, snapping and labels.

A *time* is microseconds from 1970. A *position* is a time on an axis where steps are equally wide.
This package needs only NumPy, so reading a file does not wait for Numba or River.
"""
