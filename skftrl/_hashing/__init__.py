"""The hashing transformer."""

from .hasher import FieldHasher

__all__ = ["FieldHasher"]
