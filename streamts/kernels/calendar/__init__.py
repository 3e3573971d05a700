"""Layers that put a forecaster on the calendar: `layer` for days that differ, `clock` for phase."""
