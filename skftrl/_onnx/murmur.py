"""MurmurHash3 in a graph, as in _core/hash/murmur.pxd. A code is an int64 below 2**32."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .graph import Tensor

WORD = 2**32


def code_of(keys: Tensor) -> Tensor:
    """Hash text, or the 8 bytes of an integer."""
    return keys.op("MurmurHash3", domain="com.microsoft", dtype=np.uint32).astype(np.int64)


def code_of_digits(integers: Tensor) -> Tensor:
    return code_of(integers.astype(object))


def code_of_words(words: Sequence[Tensor], tail: bool = False) -> Tensor:
    """Hash words of four bytes and, with `tail`, one more byte that is 0."""
    if len(words) == 2 and not tail:
        return code_of(words[0] + words[1].astype(np.int32).astype(np.int64) * WORD)
    state = None
    for word in words:
        word = _times(_rotated(_times(word, 0xCC9E2D51), 15), 0x1B873593)
        state = (_rotated(word if state is None else state ^ word, 13) * 5 + 0xE6546B64) % WORD
    assert state is not None
    state = state ^ (4 * len(words) + tail)
    state = _times(state ^ (state // 2**16), 0x85EBCA6B)
    state = _times(state ^ (state // 2**13), 0xC2B2AE35)
    return state ^ (state // 2**16)


def bucket_of(codes: Tensor, first_bucket: ArrayLike, n_buckets: ArrayLike) -> Tensor:
    """The column of each code. The first bucket is for missing values."""
    n_others = np.subtract(n_buckets, 1)
    if n_others.max() < 2**31:
        spread = codes * n_others // WORD
    else:  # in two halves, as the product would overflow
        spread = (codes // 2**16 * n_others + codes % 2**16 * n_others // 2**16) // 2**16
    return spread + codes.astype(bool).astype(np.int64) + first_bucket


def _times(word: Tensor, factor: int) -> Tensor:
    """Multiply modulo 2**32. With the factor taken as signed, the product fits an int64."""
    return word * (factor - WORD * (factor >= 2**31)) % WORD


def _rotated(word: Tensor, bits: int) -> Tensor:
    return word * 2**bits % WORD + word // 2 ** (32 - bits)
