"""A grid search in one pass."""

from .search import ProgressiveSearch

__all__ = ["ProgressiveSearch"]
