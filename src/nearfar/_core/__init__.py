"""Errors, validation, and the budgets of threads and memory."""
