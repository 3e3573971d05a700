"""Compiled update and forecast rules, one module per idea.

Kernels trust their callers and check no bounds. This package imports only NumPy and Numba.
"""
