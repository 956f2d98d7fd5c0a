"""A hasher's parameters, checked."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from .._core import hash as core
from .._input.parameters import flag, integer
from .kinds import KINDS, Name


class HasherParams(NamedTuple):
    fields: tuple[Name, ...] | None
    named: dict[Name, str]  # the kind of each field that a parameter names
    formats: dict[Name, str]  # of the time fields that were given one
    infer: bool
    strict: bool
    ngrams: int
    interactions: object  # these two are checked against the fields, in `make_layout`
    n_buckets: object
    dtype: np.dtype[Any]
    n_jobs: int | None
    monotone: tuple[Name, ...] = ()  # the fields that a pipeline's last step constrains

    @classmethod
    def of(cls, hasher: BaseEstimator, monotone: Collection[Name] = ()) -> "HasherParams":
        dtype, n_jobs = hasher.dtype, hasher.n_jobs
        if dtype is None or dtype not in (np.dtype(np.float32), np.dtype(np.float64)):
            raise ValueError(f"`dtype` must be np.float32 or np.float64: got {dtype!r}.")
        if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
            raise ValueError(f"`n_jobs` must be None or an integer other than 0: got {n_jobs!r}.")
        if (ngrams := integer("ngrams", hasher.ngrams, at_least=1)) > core.MOST_NGRAMS:
            raise ValueError(f"`ngrams` must be at most {core.MOST_NGRAMS}: got {ngrams}.")
        return cls(
            fields=None if hasher.fields is None else sorted_names(hasher.fields, "`fields`"),
            named=_with_monotone(_named_kinds(hasher), monotone, hasher.infer),
            formats=_formats(hasher.times),
            infer=flag("infer", hasher.infer),
            strict=flag("strict", hasher.strict),
            ngrams=ngrams,
            interactions=hasher.interactions,
            n_buckets=hasher.n_buckets,
            dtype=np.dtype(dtype),
            n_jobs=hasher.n_jobs,
            monotone=tuple(sorted(monotone, key=str)),
        )

    def needs_fitting(self, name: Name) -> bool:
        """Whether the field has anything to learn from its values."""
        return KINDS[self.named[name]].needs_fitting if name in self.named else self.infer


def _named_kinds(hasher: BaseEstimator) -> dict[Name, str]:
    named: dict[Name, str] = {}
    for kind in KINDS.values():
        if kind.parameter is None:
            continue
        for name in sorted_names(getattr(hasher, kind.parameter), f"`{kind.parameter}`"):
            if name in named:
                raise ValueError(
                    f"{name!r} cannot be both `{KINDS[named[name]].parameter}` and "
                    f"`{kind.parameter}`: choose one."
                )
            named[name] = kind.kind
    return named


def _with_monotone(
    named: dict[Name, str], monotone: Collection[Name], infer: bool
) -> dict[Name, str]:
    """Count a constrained field that is named in `binned` as smooth, since it gets ramps."""
    for name in monotone:
        kind = named.get(name, "smooth" if infer else "category")
        if kind in ("category", "text"):
            raise ValueError(
                f"`monotonic_cst` names {name!r}, which the hasher does not read as a number or a "
                "time. Name it in `smooth` or in `times`, or leave it to `infer=True`."
            )
    return named | {name: "smooth" for name in monotone if named.get(name) == "binned"}


def _formats(times: object) -> dict[Name, str]:
    given = times.items() if isinstance(times, Mapping) else ()
    formats = {name: format for name, format in given if format is not None}
    for name, format in formats.items():
        if not isinstance(format, str) or "%" not in format:
            raise ValueError(
                f"`times` must give {name!r} a format of `strptime`, such as '%d/%m/%Y %H:%M', or "
                f"None: got {format!r}."
            )
    return formats


def listed(names: Iterable[object]) -> str:
    """Format names for a message, leaving out all but the first fifty."""
    names = list(names)
    return str(names) if len(names) <= 50 else f"{names[:50]} and {len(names) - 50:,} more"


def is_integer(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_list(value: object) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | bytes)


def plain_names(names: Iterable[Any]) -> list[Name]:
    """Names as built-in strings and integers, whatever types NumPy or pandas gave them."""
    plain: list[Name] = []
    for name in names:
        if not isinstance(name, str) and not is_integer(name):
            raise TypeError(f"A field's name must be a string or an integer, not {name!r}.")
        plain.append(str.__str__(name) if isinstance(name, str) else int(name))
    return plain


def sorted_names(names: Any, parameter: str) -> tuple[Name, ...]:
    if not is_list(names):
        raise TypeError(
            f"{parameter} must be a list of field names, such as ['a', 'b']: got {names!r}."
        )
    names = plain_names(names)
    if repeated := [name for name, count in Counter(map(str, names)).items() if count > 1]:
        raise ValueError(
            f"The names {repeated} occur more than once in {parameter}: keep one of each."
        )
    return tuple(sorted(names, key=str))


def check_known(names: Iterable[Name], parameter: str, fields: Collection[Name]) -> None:
    if unknown := [name for name in names if name not in fields]:
        raise ValueError(
            f"{parameter} names {listed(unknown)}, but the fields are {listed(fields)}. Correct "
            "the spelling, or list every field in `fields`."
        )
