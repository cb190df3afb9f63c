"""What every solver computes with, on every core or on a GPU: pairs, L-BFGS and Lanczos."""
