"""SparseEmbedding: non-negative axes that can be named."""
