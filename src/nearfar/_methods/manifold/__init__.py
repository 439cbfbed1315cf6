"""Methods built on distances and neighbour graphs, one a file."""
