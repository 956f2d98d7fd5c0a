from ._hashing import FieldHasher

__all__ = ["FieldHasher"]
