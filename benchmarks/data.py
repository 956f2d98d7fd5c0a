"""Generated data, shaped like real click logs and text."""

from functools import cache
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import expit

N_ROWS, N_HELD_OUT = 1_000_000, 100_000

# The distinct values of each field of Criteo's Kaggle log: 13 binned counts, then 26 categories.
FIELD_SIZES = np.array([
    60, 110, 120, 50, 220, 150, 100, 80, 100, 10, 30, 60, 80,
    1460, 583, 10_131_227, 2_202_608, 305, 24, 12_517, 633, 3, 93_145, 5683, 8_351_593, 3194,
    27, 14_992, 5_461_306, 10, 5652, 2173, 4, 7_046_547, 18, 15, 286_181, 105, 142_572,
])  # fmt: skip


def zipf(rng: np.random.Generator, sizes: Any, shape: Any, exponent: float = 1.1) -> np.ndarray:
    """Ranks below `sizes`, by inverting the distribution function of a truncated power law."""
    power = 1 - exponent
    return (rng.uniform((sizes + 1.0) ** power, 1, shape) ** (1 / power)).astype(np.uint64) - 1


def click_ids(n_rows: int = N_ROWS, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """A random-looking 32-bit id in each field, and clicks to which every id adds a little."""
    rng = np.random.default_rng(seed)
    ids = zipf(rng, FIELD_SIZES, (n_rows, len(FIELD_SIZES)))
    ids += FIELD_SIZES.cumsum().astype(np.uint64)
    for _ in range(2):  # multiplying mixes the bits upwards, and shifting brings them down
        ids *= np.uint64(0x9E3779B97F4A7C15)
        ids ^= ids >> np.uint64(32)
    effects = (ids >> np.uint64(56)).sum(axis=1) / 320
    clicked = rng.random(n_rows) < expit(effects - effects.mean() - 1.3)
    return ids.astype(np.uint32), clicked.astype(np.int8)


def make_clicks(n_rows: int, bits: int, seed: int = 0) -> tuple[sp.csr_matrix, np.ndarray]:
    """The click log, hashed into 2**bits columns of float32."""
    ids, y = click_ids(n_rows, seed)
    indptr = np.arange(0, ids.size + 1, ids.shape[1])
    X = sp.csr_matrix(
        (np.ones(ids.size, np.float32), ids.ravel() % 2**bits, indptr), (n_rows, 2**bits)
    )
    X.sum_duplicates()
    return X, y


@cache
def clicks(bits: int = 24) -> tuple[sp.csr_matrix, np.ndarray]:
    return make_clicks(N_ROWS, bits)


@cache
def later_clicks(bits: int = 24) -> tuple[sp.csr_matrix, np.ndarray]:
    """More rows of the same log, to measure losses on."""
    return make_clicks(N_HELD_OUT, bits, seed=1)


def later_ids() -> tuple[np.ndarray, np.ndarray]:
    return click_ids(N_HELD_OUT, seed=1)


def hexadecimal(ids: np.ndarray) -> np.ndarray:
    """A row of eight-digit bytes for each field."""
    digits = ids.astype(">u4").tobytes(order="F").hex().encode()
    return np.frombuffer(digits, "S8").reshape(-1, len(ids))


def texts(
    n_texts: int = 11_000, n_words: int = 100_000, seed: int = 0
) -> tuple[sp.csr_matrix, np.ndarray]:
    """Unit-norm word counts of texts on 20 topics, sized like the 20 Newsgroups."""
    rng = np.random.default_rng(seed)
    topics = rng.integers(0, 20, n_texts)
    words = zipf(rng, n_words, (n_texts, 150)).astype(int)
    words[:, :20] = (words[:, :20] + 1000 * topics[:, None]) % n_words
    rows = np.repeat(np.arange(n_texts), 150)
    X = sp.csr_matrix((np.ones(words.size), (rows, words.ravel())), (n_texts, n_words))
    X.data /= np.repeat(sp.linalg.norm(X, axis=1), np.diff(X.indptr))
    return X, topics
