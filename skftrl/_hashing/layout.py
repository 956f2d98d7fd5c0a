"""Which output columns belong to which field, worked out from a hasher's parameters."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import accumulate, combinations
from numbers import Integral
from typing import Any

from .._core.hashing import N_BINS

Name = str | int

DEFAULT_BUCKETS = 2**18
MOST_BUCKETS = 2**32  # a hash has no more values
CROSS_BUDGET = 16  # all crosses together take the columns of this many fields


@dataclass(frozen=True)
class Layout:
    """The ranges of columns, in order: numeric fields, binned ones, categories, crosses."""

    numeric: tuple[Name, ...]
    binned: tuple[Name, ...]
    categories: tuple[Name, ...]
    crosses: tuple[tuple[int, ...], ...]  # positions in `coded`
    starts: tuple[int, ...]  # the first column of each range, then the width

    @property
    def coded(self) -> tuple[Name, ...]:
        """The fields that put exactly one 1 in every row."""
        return self.binned + self.categories

    @property
    def fields(self) -> tuple[Name, ...]:
        return self.numeric + self.coded

    @property
    def n_columns(self) -> int:
        return self.starts[-1]


def make_layout(
    fields: Any, numeric: Any, binned: Any, interactions: Any, n_buckets: Any
) -> Layout:
    """Check the parameters of a `FieldHasher`, and lay out its columns."""
    fields = _sorted_names(fields, "`fields`")
    if not fields:
        raise ValueError("There are no fields to hash: X has no columns, or `fields` is empty.")
    numeric = _known_names(numeric, "`numeric`", fields)
    binned = _known_names(binned, "`binned`", fields)
    if both := [name for name in numeric if name in binned]:
        raise ValueError(f"{both} cannot be both `numeric` and `binned`: choose one for each.")
    categories = tuple(name for name in fields if name not in numeric and name not in binned)
    position = {name: i for i, name in enumerate(binned + categories)}
    crosses = _crosses(interactions, fields, numeric)
    sizes = [1] * len(numeric) + [N_BINS] * len(binned) + _sizes(n_buckets, categories, crosses)
    members = tuple(tuple(position[name] for name in cross) for cross in crosses)
    return Layout(numeric, binned, categories, members, tuple(accumulate(sizes, initial=0)))


def _is_integer(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _is_list(value: Any) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | bytes)


def plain_names(names: Iterable[Any]) -> list[Name]:
    """Names as built-in strings and integers, whatever types NumPy or pandas gave them."""
    plain: list[Name] = []
    for name in names:
        if not isinstance(name, str) and not _is_integer(name):
            raise TypeError(f"A field's name must be a string or an integer, not {name!r}.")
        plain.append(str.__str__(name) if isinstance(name, str) else int(name))
    return plain


def _sorted_names(names: Any, where: str) -> tuple[Name, ...]:
    if not _is_list(names):
        raise TypeError(
            f"{where} must be a list of field names, such as ['a', 'b']: got {names!r}."
        )
    names = plain_names(names)
    if repeated := [name for name, count in Counter(map(str, names)).items() if count > 1]:
        raise ValueError(f"The names {repeated} occur more than once in {where}: keep one of each.")
    return tuple(sorted(names, key=str))


def _known_names(names: Any, where: str, fields: tuple[Name, ...]) -> tuple[Name, ...]:
    names = _sorted_names(names, where)
    if unknown := [name for name in names if name not in fields]:
        raise ValueError(
            f"{where} names {unknown}, but the fields are {list(fields)}. Correct the spelling, "
            "or list every field in `fields`."
        )
    return names


def _crosses(
    interactions: Any, fields: tuple[Name, ...], numeric: tuple[Name, ...]
) -> list[tuple[Name, ...]]:
    if isinstance(interactions, str) and interactions == "pairs":
        return list(combinations([name for name in fields if name not in numeric], 2))
    if not _is_list(interactions) or not all(map(_is_list, interactions)):
        raise ValueError(
            "`interactions` must be 'pairs' or a list of tuples of fields, such as [('a', 'b')]: "
            f"got {interactions!r}."
        )
    crosses = [_known_names(cross, "`interactions`", fields) for cross in interactions]
    for cross, count in Counter(crosses).items():
        if len(cross) < 2:
            raise ValueError(f"A cross in `interactions` needs two fields or more: got {cross}.")
        if count > 1:
            raise ValueError(f"The cross {cross} occurs more than once in `interactions`.")
        if uncrossable := [name for name in cross if name in numeric]:
            raise ValueError(
                f"The numeric fields {uncrossable} cannot be crossed: make them `binned`."
            )
    return sorted(crosses, key=lambda cross: [str(name) for name in cross])


def _sizes(
    n_buckets: Any, categories: tuple[Name, ...], crosses: list[tuple[Name, ...]]
) -> list[int]:
    """The number of columns of each category, then of each cross."""
    by_field = isinstance(n_buckets, Mapping)
    usual = DEFAULT_BUCKETS if by_field else _checked_size(n_buckets)
    share = max(2, min(usual, CROSS_BUDGET * usual // max(1, len(crosses))))
    sizes: dict[Any, int] = dict.fromkeys(categories, usual)
    sizes.update(dict.fromkeys(crosses, share))
    for key, size in n_buckets.items() if by_field else ():
        name = _sorted_names(key, "`n_buckets`") if isinstance(key, tuple) else key
        if name not in sizes:
            raise ValueError(
                f"`n_buckets` names {key!r}, which is neither a cross nor one of the categories "
                f"{list(categories)}. Numeric and binned fields have a fixed width."
            )
        sizes[name] = _checked_size(size)
    return list(sizes.values())


def _checked_size(size: Any) -> int:
    if not _is_integer(size) or not 2 <= size <= MOST_BUCKETS:
        raise ValueError(
            f"`n_buckets` must be an integer from 2 to 2**32, or a dict of those: got {size!r}."
        )
    return int(size)
