"""Methods and kernels, compared on held-out answers."""
