"""DifferenceScale: maximum likelihood difference scaling."""
