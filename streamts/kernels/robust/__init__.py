"""What keeps a model right through glitches and shifts."""
