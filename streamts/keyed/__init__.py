"""Many series on event time."""

from streamts.keyed.grid import grid_steps
from streamts.keyed.panel import Panel

__all__ = ["Panel", "grid_steps"]
