"""Linear reducers and classifiers, one a file."""
