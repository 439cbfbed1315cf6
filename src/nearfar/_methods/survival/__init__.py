"""Cox regression, and the measures and curves of censored times."""
