"""What features do to a series, and how far that is trusted."""
