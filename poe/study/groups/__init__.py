"""Whether groups of raters see the items differently."""
