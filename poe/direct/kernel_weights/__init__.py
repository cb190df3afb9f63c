"""Kernel weights, judged on left-out items. Every method that takes features uses them."""
