"""Many series on event time."""

from streamts.keyed.panel import Panel

__all__ = ["Panel"]
