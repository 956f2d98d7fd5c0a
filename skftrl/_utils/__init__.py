"""Plumbing that knows nothing of FTRL."""
