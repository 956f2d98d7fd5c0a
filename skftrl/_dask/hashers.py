"""Fitting a FieldHasher on a Dask DataFrame."""

import re
from copy import deepcopy

import numpy as np

from .._hashing import FieldHasher
from .._hashing.kinds import Name
from .._hashing.rows import spread_over
from .._input.reader import NOTHING_TO_FIT
from .._utils.optional import require
from .graphs import DaskCollection, Partition, Runner, shared, task

_SAMPLE_ROWS = 100_000
_FEWEST_ROWS = 20  # from a block
# How Python and NumPy print a list of strings or numbers, and a dict.
_PRINTED = re.compile(r"\[('.*'|[-+\d.e,\s]+)\]|\{'.*\}|\[\]|\{\}", re.DOTALL)


def fitted_hasher(
    runner: Runner,
    hasher: FieldHasher,
    X: DaskCollection,
    blocks: list[tuple[object, ...]],
    monotone: tuple[Name, ...],
) -> FieldHasher:
    """Fit a copy of the hasher on a sample of all blocks. The blocks stay in memory afterwards."""
    check = task(_refuse_printed_lists, hasher)
    blocks[:] = [(check(block[0]), *block[1:]) for block in blocks]
    if not (monotone or hasher._learns_from_values()):
        blocks[0] = (task(_warn_of_categories, hasher)(blocks[0][0]), *blocks[0][1:])
        return deepcopy(hasher).fit(X._meta)  # Dask's name for the table without its rows
    parts = iter(runner.persist([shared(part) for block in blocks for part in block]))
    blocks[:] = [tuple(next(parts) for _ in block) for block in blocks]
    sample = task(_sample, max(_FEWEST_ROWS, _SAMPLE_ROWS // len(blocks)))
    rows, fitted = _joined(runner.compute([sample(block[0]) for block in blocks])), deepcopy(hasher)
    fitted._fit(rows, monotone, writes=False)
    return fitted


def _refuse_printed_lists(hasher: FieldHasher, block: Partition) -> Partition:
    """Refuse lists that Dask has turned into text, which would hash otherwise than in pandas."""
    for name, column in block.head(_FEWEST_ROWS).select_dtypes("string").items():
        texts = column.dropna().tolist()
        is_whole = (hasher.fields is None or name in hasher.fields) and name not in hasher.text
        if is_whole and texts and all(map(_PRINTED.fullmatch, texts)):
            raise ValueError(
                f"The column {name!r} holds lists or dicts that have been turned into text, such "
                f"as {texts[0][:50]!r}. Dask does that to objects unless "
                "`dask.config.set({'dataframe.convert-string': False})` comes before the DataFrame "
                "is made. To hash the words of the text, name the field in `text`."
            )
    return block


def _warn_of_categories(hasher: FieldHasher, block: Partition) -> Partition:
    """Fit a copy on one block for its warnings, as the hasher itself is fitted on no rows."""
    deepcopy(hasher).fit(block)
    return block


def _sample(size: int, block: Partition) -> Partition:
    """Take rows from all over the block, and those with each column's least and greatest value."""
    if len(block) <= size:
        return block
    ordered = block.select_dtypes(["number", "datetime", "datetimetz"])
    columns = [column for _, column in ordered.items() if column.count()]
    ends = [at for column in columns for at in (column.argmin(), column.argmax())]
    return block.iloc[np.union1d(spread_over(len(block), size), np.array(ends, np.intp))]


def _joined(samples: list[Partition]) -> Partition:
    if not (parts := [sample for sample in samples if len(sample)]):
        raise ValueError(NOTHING_TO_FIT)
    rows = require("pandas", "dask").concat(parts, ignore_index=True)
    # Blocks whose categories differ are joined as plain values.
    return rows.astype(dict.fromkeys(parts[0].select_dtypes("category"), "category"))
