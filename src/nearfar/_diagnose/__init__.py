"""Whether the neighbours in a data set can be trusted."""
