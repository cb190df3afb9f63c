"""OENN, the ordinal embedding neural network."""
