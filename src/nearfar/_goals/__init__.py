"""``analyze`` and ``reduce``, and one module for each goal."""
