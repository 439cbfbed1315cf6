"""Errors, results, seeds, types and safe writing, which every layer uses."""
