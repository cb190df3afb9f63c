"""OrdinalEmbedding, which fits the coordinates themselves to the answers."""
