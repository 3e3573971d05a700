"""Many series on event time, as rows of one matrix of states."""
