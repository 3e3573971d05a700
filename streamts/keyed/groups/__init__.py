"""Keys that learn from their groups, and totals that add up.

All of it is worked out from the keys' journals when a forecast is asked for, and nothing is stored.
So the order of events, corrections, threads and saves cannot change it.
"""
