"""What every method shares: the estimator, its fit, and the held-out test."""
