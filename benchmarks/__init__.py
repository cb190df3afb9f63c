"""Speed, memory and accuracy, each beside a peer in the same run.

Run `python -m benchmarks --help`.
"""
