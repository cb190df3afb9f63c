"""How far to trust a study's answers and its map."""
