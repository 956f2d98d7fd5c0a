"""Batches to CSR matrices, block by block."""

from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import get_config

from .._core.hashing import RowWriter
from .._utils.threads import thread_map
from .layout import Layout, Name
from .review import Review
from .tables import Batch, Dicts, Table, as_batch

Arrays = tuple[np.ndarray, np.ndarray, np.ndarray]  # `data`, `indices` and `indptr`

_MATRIX_TYPES = {None: sp.csr_matrix, "spmatrix": sp.csr_matrix, "sparray": sp.csr_array}


class Encoder:
    """Turns batches into matrices, for one setting of a hasher's parameters."""

    def __init__(
        self, layout: Layout, unnamed: list[Name], dtype: Any, strict: bool, n_jobs: int | None
    ) -> None:
        if dtype is None or dtype not in (np.dtype(np.float32), np.dtype(np.float64)):
            raise ValueError(f"`dtype` must be np.float32 or np.float64: got {dtype!r}.")
        if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
            raise ValueError(f"`n_jobs` must be None or an integer other than 0: got {n_jobs!r}.")
        self.layout = layout
        self.n_jobs = n_jobs
        self.writer = RowWriter(layout, np.dtype(dtype) == np.float32, strict)
        self.review = Review(layout, unnamed, strict, self.writer.watched)
        self.few_dicts = Dicts.block_rows(layout)
        empty_row = sp.csr_matrix((1, layout.n_columns), dtype=dtype)
        empty_row.has_canonical_format = True
        self.row_attributes = vars(empty_row)

    def encode(self, X: Any) -> Any:
        """Hash what the user gave, or a `Batch`."""
        matrix_type = _MATRIX_TYPES[get_config().get("sparse_interface")]
        if type(X) is list and len(X) <= self.few_dicts:
            # The steps for a large batch would take several times as long as hashing a few dicts.
            block = self.writer.read_dicts(X)
            if len(X) == 1:
                matrix = self.writer.write_matrix(block, matrix_type, self.row_attributes)
            else:
                matrix = self._matrix(matrix_type, self.writer.write(block, None, None))
            if block.needs_review or self.review.samples:
                self.review.check_dicts(X, block)
            return matrix
        batch = as_batch(X)
        self.review.check_table(batch)
        batch.load(self.layout.fields, self.n_jobs)
        matrix = self._matrix(matrix_type, self._write_blocks(batch))
        self.review.check_categories(batch)
        return matrix

    def _matrix(self, matrix_type: Any, arrays: Arrays) -> Any:
        matrix = matrix_type(arrays, shape=(len(arrays[2]) - 1, self.layout.n_columns))
        matrix.has_canonical_format = True
        return matrix

    def _write_blocks(self, batch: Batch) -> Arrays:
        """Each block writes into its own part of the result, unless its lists need more room."""
        n_rows, row_size = batch.n_rows, self.writer.row_size
        step = batch.block_rows(self.layout)
        whole = self.writer.allocate(n_rows, n_rows * row_size)
        misfits: dict[int, Any] = {}
        unknown_keys = []

        def write(start: int) -> Arrays:
            stop = min(start + step, n_rows)
            block = batch.read(slice(start, stop), self.layout, self.writer)
            misfits.update({**(block.misfits or {}), **misfits})
            unknown_keys.append(block.has_unknown_key)
            room = slice(start * row_size, stop * row_size)
            return self.writer.write(block, whole[0][room], whole[1][room])

        n_jobs = self.n_jobs if isinstance(batch, Table) else 1  # dicts need the GIL
        parts = thread_map(write, range(0, n_rows, step), n_jobs)
        if isinstance(batch, Dicts) and any(unknown_keys):
            self.review.check_keys(batch.rows, True)
        self.review.report_misfits(misfits)
        return parts[0] if len(parts) == 1 else self._join(parts, whole)

    def _join(self, parts: list[Arrays], whole: Arrays) -> Arrays:
        """Close the gaps between the parts, within `whole` if they are all there."""
        n_entries = sum(len(data) for data, _, _ in parts)
        if not all(data.base is whole[0] for data, _, _ in parts):
            whole = self.writer.allocate(len(whole[2]) - 1, n_entries)
        data, indices, indptr = whole
        indptr[0] = at = row = 0
        for part_data, part_indices, ends in parts:
            # NumPy copies nothing where a part is in its place already.
            data[at : at + len(part_data)] = part_data
            indices[at : at + len(part_data)] = part_indices
            indptr[row : row + len(ends)] = ends.astype(indptr.dtype) + at
            at, row = at + len(part_data), row + len(ends) - 1
        return data[:at], indices[:at], indptr
