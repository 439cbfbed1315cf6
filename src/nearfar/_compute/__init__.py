"""Passes over matrices in memory, on disk or on a cluster, and the numerics built on them."""
