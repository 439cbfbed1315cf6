"""The estimators, and the registry that names them."""
