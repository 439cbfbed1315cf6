"""Codes that store a vector in few bytes, and are searched with exact queries."""
