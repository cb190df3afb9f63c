"""How likely the answers are, given a map: losses, noise laws, observers and priors."""
