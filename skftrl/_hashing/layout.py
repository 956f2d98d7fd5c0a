"""Which output columns belong to which field."""

import reprlib
from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from math import comb
from typing import Any, NamedTuple

from .._core import hash as core
from .kinds import KINDS, Field, Name
from .learned import Learned
from .parameters import HasherParams, check_known, is_integer, is_list, listed, sorted_names

FieldGroup = tuple[Name, ...]  # one field, or the fields of a cross

DEFAULT_BUCKETS = 2**18
MOST_BUCKETS = 2**32  # a hash has no more values
MOST_CROSSES = 1_000_000
CROSS_BUDGET = 16  # all crosses together take the columns of this many fields
AND = " & "

# The ranges of these kinds and of their crosses come first, so that no other kind moves them.
_BASIC_KINDS = ("numeric", "binned", "category")


class FieldRange(NamedTuple):
    """The columns of a field or a cross. Its buckets, if it has any, are the last of them."""

    members: tuple[int, ...]  # the positions of its fields
    start: int
    first_bucket: int
    n_buckets: int
    seed: int = 0  # of a range within the spare one, the code of its field's name

    @property
    def stop(self) -> int:
        return self.first_bucket + self.n_buckets


@dataclass(frozen=True)
class Layout:
    """The fields, and a range for each field and each cross, in the order of their columns.

    The last `n_late` ranges start at 0, and their columns are hashed into the spare range. They
    are those of the late fields, and of fields that were inferred anew, whose own stay empty.
    """

    fields: tuple[Field, ...]
    ranges: tuple[FieldRange, ...]
    n_late: int
    spare: FieldRange

    @property
    def n_columns(self) -> int:
        return self.spare.stop

    def name_of(self, position: int) -> Name:
        """Return the name of the field or the cross that has this range."""
        names = [self.fields[field].name for field in self.ranges[position].members]
        return names[0] if len(names) == 1 else AND.join(map(str, names))

    def position_at(self, column: int) -> int | None:
        """Return the position of the range that has this column.

        A spare or vacated one has None.
        """
        starts = [
            field_range.start for field_range in self.ranges[: len(self.ranges) - self.n_late]
        ]
        position = bisect_right(starts, column) - 1
        return position if position >= 0 and column < self.ranges[position].stop else None

    def name_at(self, column: int) -> Name:
        position = self.position_at(column)
        return "<late fields>" if position is None else self.name_of(position)

    def unfolded(self) -> "Layout":
        """Return a layout in which each late field has columns of its own, after all others."""
        ranges, at = list(self.ranges), self.n_columns
        for position in range(len(ranges) - self.n_late, len(ranges)):
            field_range = ranges[position]
            ranges[position] = field_range._replace(
                start=at, first_bucket=at + field_range.first_bucket
            )
            at += field_range.stop
        return Layout(self.fields, tuple(ranges), 0, FieldRange((), at, at, 0))


def make_layout(parameters: HasherParams, learned: Learned) -> Layout:
    current = {field.name: field for field in learned.own_fields(parameters)}
    moved = {
        name: placeholder
        for name, placeholder in learned.vacated.items()
        if parameters.infer and name in current and current[name].kind == learned.fields[name].kind
    }
    by_name = current | moved
    crosses = _crosses(parameters.interactions, by_name)
    # A field whose kind may change must not move when it does.
    order = {kind: at for at, kind in enumerate(KINDS)}
    own = sorted(by_name.values(), key=lambda f: len(order) if f.flexible else order[f.kind])
    given = parameters.n_buckets
    usual = DEFAULT_BUCKETS if is_left_open(given) else _checked_size(given)
    grown = learned.sizes if is_left_open(given) else {}
    basic = {field.name for field in own if field.kind in _BASIC_KINDS and not field.flexible}
    buckets: dict[FieldGroup, int] = {}
    for is_basic in (True, False):
        for field in own:
            if (field.name in basic) == is_basic:
                buckets[field.name,] = grown.get(field.name, usual) if field.has_buckets else 0
        chosen = [cross for cross in crosses if basic.issuperset(cross) == is_basic]
        share = max(2, min(usual, CROSS_BUDGET * usual // max(1, len(chosen))))
        buckets.update(dict.fromkeys(chosen, share))
    if isinstance(given, Mapping):
        _resize(buckets, given)
    position = {field.name: at for at, field in enumerate(own)}
    ranges, at, monotone = [], 0, set(parameters.monotone)
    for group, size in buckets.items():
        n_fixed = 0
        if len(group) == 1:
            n_fixed, size = by_name[group[0]].n_fixed_columns, _room_for(by_name[group[0]], size)
        # These keep their place, and have no entries.
        is_moved = len(group) == 1 and group[0] in moved
        is_constrained_cross = len(group) > 1 and not monotone.isdisjoint(group)
        if not (is_moved or is_constrained_cross):
            ranges.append(
                FieldRange(tuple(map(position.__getitem__, group)), at, at + n_fixed, size)
            )
        at += n_fixed + size
    fields = (*(current[field.name] for field in own), *learned.late_fields(parameters))
    in_spare = [*range(len(own), len(fields)), *map(position.__getitem__, moved)]
    for member in in_spare:
        field = fields[member]
        seed = _seed_of(field.name, learned.n_restarts.get(field.name, 0))
        ranges.append(FieldRange((member,), 0, field.n_fixed_columns, DEFAULT_BUCKETS, seed))
    spare = FieldRange((), at, at, usual if parameters.infer and learned.has_spare else 0)
    return Layout(fields, tuple(ranges), len(in_spare), spare)


def _seed_of(name: Name, n_restarts: int) -> int:
    key = f"{name}\0{n_restarts}" if n_restarts else str(name)
    return core.code_of(key.encode(errors="surrogatepass"))


def is_left_open(n_buckets: object) -> bool:
    """Whether the hasher sizes the fields, or those of them that a dict leaves out."""
    return isinstance(n_buckets, Mapping) or (isinstance(n_buckets, str) and n_buckets == "auto")


def _room_for(field: Field, size: int) -> int:
    if not field.has_buckets or size >= field.fewest_buckets:
        return size
    if field.flexible:
        raise ValueError(
            f"The field {field.name!r} has turned out to be a {field.kind}, which needs "
            f"{field.fewest_buckets} buckets, and it has {size}. Start again with more `n_buckets`."
        )
    return field.fewest_buckets


def _crosses(interactions: Any, fields: dict[Name, Field]) -> list[FieldGroup]:
    crossable = {name: None for name, field in fields.items() if field.can_cross or field.flexible}
    if isinstance(interactions, str) and interactions == "pairs":
        _check_count(comb(len(crossable), 2))
        return list(combinations(crossable, 2))
    if not is_list(interactions) or not all(map(is_list, interactions)):
        raise ValueError(
            "`interactions` must be 'pairs' or a list of tuples of fields, such as [('a', 'b')]: "
            f"got {reprlib.repr(interactions)}."
        )
    _check_count(len(interactions))
    crosses = [sorted_names(cross, "`interactions`") for cross in interactions]
    for cross, count in Counter(crosses).items():
        check_known(cross, "`interactions`", fields)
        if len(cross) < 2:
            raise ValueError(f"A cross in `interactions` needs two fields or more: got {cross}.")
        if count > 1:
            raise ValueError(f"The cross {cross} occurs more than once in `interactions`.")
        if uncrossable := [name for name in cross if name not in crossable]:
            raise ValueError(
                f"The fields {uncrossable} cannot be crossed, as they are numeric or vectors. Make "
                "a numeric field `smooth` or `binned`."
            )
    return sorted(crosses, key=lambda cross: [str(name) for name in cross])


def _check_count(n_crosses: int) -> None:
    if n_crosses > MOST_CROSSES:
        raise ValueError(
            f"`interactions` makes {n_crosses:,} crosses, and the limit is {MOST_CROSSES:,}. List "
            "those that matter, or use a factorization machine, which learns every pair."
        )


def _resize(buckets: dict[FieldGroup, int], n_buckets: Mapping[Any, Any]) -> None:
    for key, size in n_buckets.items():
        group = sorted_names(key, "`n_buckets`") if isinstance(key, tuple) else (key,)
        if not buckets.get(group):
            raise ValueError(
                f"`n_buckets` names {key!r}, which is neither a cross nor one of the fields "
                f"{listed(group[0] for group, n in buckets.items() if n and len(group) == 1)}. "
                "Numeric and binned fields have a fixed width."
            )
        buckets[group] = _checked_size(size)


def _checked_size(size: Any) -> int:
    if not is_integer(size) or not 2 <= size <= MOST_BUCKETS:
        raise ValueError(
            "`n_buckets` must be 'auto', an integer from 2 to 2**32, or a dict of integers: got "
            f"{size!r}."
        )
    return int(size)
