"""The whole job in one call: diagnose, reduce, report."""
