"""Settings chosen on held-out questions."""
