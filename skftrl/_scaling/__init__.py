"""Centring and scaling the columns of X and the targets, as the data arrive."""
