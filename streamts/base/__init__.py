"""What every estimator shares: checks on input, named features, and state in compiled form."""
