"""One page that says what a map is, how far to trust it, and how to make it again."""
