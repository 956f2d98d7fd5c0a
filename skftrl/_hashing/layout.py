"""Which output columns belong to which field, worked out from a hasher's parameters."""

import reprlib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import accumulate, combinations
from math import comb
from numbers import Integral
from typing import Any

from .._core.hashing import KINDS, N_BINS, N_CALENDAR_COLUMNS, N_KNOTS

Name = str | int
Group = tuple[Name, ...]  # one field, or the fields of a cross

DEFAULT_BUCKETS = 2**18
MOST_BUCKETS = 2**32  # a hash has no more values
MOST_CROSSES = 1_000_000
CROSS_BUDGET = 16  # all crosses together take the columns of this many fields
AND = " & "

# The parameter that names the fields of each kind.
PARAMETERS = {
    "numeric": "numeric",
    "binned": "binned",
    "category": "categorical",
    "smooth": "smooth",
    "text": "text",
    "time": "times",
}
# The ranges of these kinds and of their crosses come first, so that no other kind moves them.
_BASIC_KINDS = ("numeric", "binned", "category")
_COLUMNS_BEFORE_BUCKETS = {
    "numeric": 1,
    "binned": N_BINS,
    "smooth": 1 + N_KNOTS,
    "time": N_CALENDAR_COLUMNS,
}


@dataclass(frozen=True)
class Layout:
    """The fields, and the ranges of columns in their order: one for each field and each cross."""

    fields: tuple[Name, ...]
    kinds: tuple[str, ...]
    inferred: frozenset[Name]  # the fields whose kind the user did not name
    groups: tuple[tuple[int, ...], ...]  # for each range, the positions of its fields in `fields`
    starts: tuple[int, ...]  # the first column of each range, then the width
    n_buckets: tuple[int, ...]  # how many of each range's columns, the last ones, are buckets

    @property
    def n_columns(self) -> int:
        return self.starts[-1]

    def name_of(self, position: int) -> Name:
        """The name of the field or the cross that has this range."""
        names = [self.fields[field] for field in self.groups[position]]
        return names[0] if len(names) == 1 else AND.join(map(str, names))


def named_kinds(fields: Any, lists: Mapping[str, Any]) -> dict[Name, str | None]:
    """Each field, sorted, with the kind whose entry in `lists` names it, or with None."""
    kinds: dict[Name, str | None] = dict.fromkeys(_sorted_names(fields, "`fields`"))
    if not kinds:
        raise ValueError("There are no fields to hash: X has no columns, or `fields` is empty.")
    for kind, parameter in PARAMETERS.items():
        for name in _known_names(lists[kind], f"`{parameter}`", kinds):
            if earlier := kinds[name]:
                raise ValueError(
                    f"{name!r} cannot be both `{PARAMETERS[earlier]}` and `{parameter}`: "
                    "choose one."
                )
            kinds[name] = kind
    return kinds


def make_layout(
    kinds: dict[Name, str], inferred: Iterable[Name], interactions: Any, n_buckets: Any
) -> Layout:
    """Lay out the columns of fields that are sorted by name."""
    fields = sorted(kinds, key=lambda name: KINDS.index(kinds[name]))
    basic = {name for name in fields if kinds[name] in _BASIC_KINDS}
    crosses = _crosses(interactions, kinds)
    usual = DEFAULT_BUCKETS if isinstance(n_buckets, Mapping) else _checked_size(n_buckets)
    buckets: dict[Group, int] = {}
    for is_basic in (True, False):
        for name in fields:
            if (name in basic) == is_basic:
                buckets[name,] = 0 if kinds[name] in ("numeric", "binned") else usual
        chosen = [cross for cross in crosses if basic.issuperset(cross) == is_basic]
        share = max(2, min(usual, CROSS_BUDGET * usual // max(1, len(chosen))))
        buckets.update(dict.fromkeys(chosen, share))
    if isinstance(n_buckets, Mapping):
        _resize(buckets, n_buckets)
    sizes = (
        size + (_COLUMNS_BEFORE_BUCKETS.get(kinds[group[0]], 0) if len(group) == 1 else 0)
        for group, size in buckets.items()
    )
    position = {name: i for i, name in enumerate(fields)}
    return Layout(
        fields=tuple(fields),
        kinds=tuple(kinds[name] for name in fields),
        inferred=frozenset(inferred),
        groups=tuple(tuple(map(position.__getitem__, group)) for group in buckets),
        starts=tuple(accumulate(sizes, initial=0)),
        n_buckets=tuple(buckets.values()),
    )


def listed(names: Iterable[Any]) -> str:
    """Names for a message, which thousands of them would drown."""
    names = list(names)
    return str(names) if len(names) <= 50 else f"{names[:50]} and {len(names) - 50:,} more"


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


def _known_names(names: Any, where: str, fields: Mapping[Name, Any]) -> tuple[Name, ...]:
    names = _sorted_names(names, where)
    if unknown := [name for name in names if name not in fields]:
        raise ValueError(
            f"{where} names {listed(unknown)}, but the fields are {listed(fields)}. Correct the "
            "spelling, or list every field in `fields`."
        )
    return names


def _crosses(interactions: Any, kinds: dict[Name, str]) -> list[Group]:
    if isinstance(interactions, str) and interactions == "pairs":
        crossable = [name for name, kind in kinds.items() if kind != "numeric"]
        _check_count(comb(len(crossable), 2))
        return list(combinations(crossable, 2))
    if not _is_list(interactions) or not all(map(_is_list, interactions)):
        raise ValueError(
            "`interactions` must be 'pairs' or a list of tuples of fields, such as [('a', 'b')]: "
            f"got {reprlib.repr(interactions)}."
        )
    _check_count(len(interactions))
    crosses = [_known_names(cross, "`interactions`", kinds) for cross in interactions]
    for cross, count in Counter(crosses).items():
        if len(cross) < 2:
            raise ValueError(f"A cross in `interactions` needs two fields or more: got {cross}.")
        if count > 1:
            raise ValueError(f"The cross {cross} occurs more than once in `interactions`.")
        if uncrossable := [name for name in cross if kinds[name] == "numeric"]:
            raise ValueError(
                f"The numeric fields {uncrossable} cannot be crossed: make them `smooth` or "
                "`binned`."
            )
    return sorted(crosses, key=lambda cross: [str(name) for name in cross])


def _check_count(n_crosses: int) -> None:
    if n_crosses > MOST_CROSSES:
        raise ValueError(
            f"`interactions` makes {n_crosses:,} crosses, and the limit is {MOST_CROSSES:,}. List "
            "those that matter, or use a factorization machine, which learns every pair."
        )


def _resize(buckets: dict[Group, int], n_buckets: Mapping[Any, Any]) -> None:
    for key, size in n_buckets.items():
        group = _sorted_names(key, "`n_buckets`") if isinstance(key, tuple) else (key,)
        if not buckets.get(group):
            raise ValueError(
                f"`n_buckets` names {key!r}, which is neither a cross nor one of the fields "
                f"{listed(group[0] for group, n in buckets.items() if n and len(group) == 1)}. "
                "Numeric and binned fields have a fixed width."
            )
        buckets[group] = _checked_size(size)


def _checked_size(size: Any) -> int:
    if not _is_integer(size) or not 2 <= size <= MOST_BUCKETS:
        raise ValueError(
            f"`n_buckets` must be an integer from 2 to 2**32, or a dict of those: got {size!r}."
        )
    return int(size)
