"""Judging answers and maps: folds, comparison of methods, the audit, the bootstrap and alignment."""
