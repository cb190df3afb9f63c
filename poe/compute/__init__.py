"""What every solver computes with: the pair operator, L-BFGS and Lanczos, on every core or on a GPU."""
