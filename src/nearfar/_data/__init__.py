"""The data set, its outcome, and the design that makes every split of it."""
