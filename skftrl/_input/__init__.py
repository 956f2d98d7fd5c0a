"""What the caller gives, checked once: matrices, targets and parameters."""
