"""Learning rates: the automatic ones, and the multipliers that a schedule gives them."""
