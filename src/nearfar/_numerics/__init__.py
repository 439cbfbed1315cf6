"""Passes over the data that the methods share."""
