"""Many forecasters side by side, weighted by their recent errors."""
