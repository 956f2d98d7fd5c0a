"""What a hasher has learned, and the fields that follow from that and its parameters."""

from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any, NamedTuple

from sklearn.exceptions import NotFittedError

from .._core.hash import ValueForm
from .._saving import check_saved
from .._utils.types import Saved
from .kinds import KINDS, Category, Field, Name
from .parameters import HasherParams, check_known, plain_names, sorted_names
from .serializing import deserialize, serialize
from .shapes import ShapeHistory
from .states import FieldState
from .stats import Check, ColumnStats

_NOTHING: Mapping[Any, Any] = MappingProxyType({})


class Learned(NamedTuple):
    """Nothing in it is ever changed, so threads and copies of a hasher can share it."""

    names: tuple[Name, ...] | None = None  # the keys or columns, unless `fields` gives them
    records: tuple[Name, ...] = ()  # those whose leaves stand in their place
    leaves: tuple[Name, ...] = ()  # of the first batch's records
    late: tuple[Name, ...] = ()  # the keys, columns and leaves that the first batch lacked
    has_spare: bool = False  # whether there is a range for those to share
    fields: Mapping[Name, Field] = _NOTHING  # those that need fitting
    sizes: Mapping[Name, int] = _NOTHING  # the buckets of the fields that outgrew the default
    bounds: Mapping[Name, tuple[float, float]] = _NOTHING  # the lowest and highest number seen
    forms: Mapping[Name, int] = _NOTHING  # the highest `ValueForm` that a category has had
    states: Mapping[Name, FieldState] = _NOTHING  # of the `fields`
    stats: Mapping[Name, ColumnStats] = _NOTHING  # of those that any batch may change
    suspected: Mapping[Name, str] = _NOTHING  # the kind that a default category seems to be of
    n_notices: int = 0  # of late fields
    shapes: ShapeHistory = ShapeHistory()  # of the values of settled fields
    checks: Mapping[Name, Check] = _NOTHING  # of those whose values have begun to look different
    n_restarts: Mapping[Name, int] = _NOTHING  # of the fields that were inferred anew, how often
    vacated: Mapping[Name, Field] = _NOTHING  # what stands in the range that a field has left
    monotone: tuple[Name, ...] = ()  # the fields that a pipeline's last step constrains

    def widened(self, bounds: Mapping[Name, tuple[float, float]]) -> "Learned":
        return self._replace(bounds={**self.bounds, **bounds}) if bounds else self

    def with_forms(self, forms: Mapping[Name, int]) -> "Learned":
        higher = {name: form for name, form in forms.items() if form > self.forms.get(name, 0)}
        return self._replace(forms={**self.forms, **higher}) if higher else self

    def form_of(self, field: Field) -> ValueForm:
        return ValueForm(self.forms.get(field.name, 0) if isinstance(field, Category) else 0)

    def for_serving(self) -> "Learned":
        """Drop the statistics of values, which are needed only to go on learning."""
        fields = {name: field.not_expecting() for name, field in self.fields.items()}
        return self._replace(fields=fields, stats={}, shapes=ShapeHistory(), checks={})

    def first_names(self, parameters: HasherParams) -> list[Name]:
        """Return the keys or columns that `fields` gives, or else those of the first batch."""
        if parameters.fields is not None:
            return list(parameters.fields)
        if self.names is None:
            remedy = "call `fit`" if parameters.infer else "call `fit`, or give `fields`"
            raise NotFittedError(f"This FieldHasher is not fitted yet: {remedy}.")
        late = set(self.late)
        return [name for name in self.names if name not in late]

    def own_fields(self, parameters: HasherParams) -> list[Field]:
        """Return the fields that have a range of columns of their own, sorted by name."""
        names = self.first_names(parameters)
        if parameters.infer:
            # A record that showed itself only later still has its range, which stays empty.
            replaced = (set(self.records) - self.fields.keys()).union(self.late)
            names = [name for name in (*names, *self.leaves) if name not in replaced]
        if not names:
            raise ValueError("There are no fields to hash: X has no columns, or `fields` is empty.")
        known = dict.fromkeys(sorted_names(names, "`fields`"))
        check_known(parameters.monotone, "`monotonic_cst`", known)
        for name, kind in parameters.named.items():
            is_as_it_was = (
                name in self.late and name in self.fields and self.fields[name].kind == kind
            )
            if not (parameters.infer and is_as_it_was):
                check_known([name], f"`{KINDS[kind].parameter}`", known)
        return [self._field(name, parameters).configured(parameters.ngrams) for name in known]

    def late_fields(self, parameters: HasherParams) -> list[Field]:
        names = [name for name in self.late if name in self.fields] if parameters.infer else []
        return [self.fields[name].configured(parameters.ngrams) for name in names]

    def _field(self, name: Name, parameters: HasherParams) -> Field:
        """Return a field as today's parameters ask for it. They may have changed since fitting."""
        fitted = self.fields.get(name)
        if name not in parameters.named and parameters.infer:
            if fitted is None or not fitted.inferred:
                raise NotFittedError(
                    f"This FieldHasher has yet to infer the kind of {name!r}: call `fit`."
                )
            return fitted
        kind = KINDS[parameters.named[name]] if name in parameters.named else Category
        if (
            fitted is not None
            and type(fitted) is kind
            and fitted.fits(parameters.formats.get(name))
        ):
            if not fitted.inferred:
                return fitted
            if kind.needs_fitting:
                return replace(fitted, inferred=False, flexible=False, skips_missing=False)
        if kind.needs_fitting:
            raise NotFittedError(
                f"This FieldHasher has yet to place the knots of the {kind.kind} field {name!r}: "
                "call `fit`."
            )
        return kind(name)

    def to_dict(self) -> Saved:
        """Use lists in the place of dicts, as skops would turn a key that is a number into text."""
        return self._asdict() | {
            "fields": [field.to_dict() for field in self.fields.values()],
            "sizes": list(map(list, self.sizes.items())),
            "bounds": [[name, *bounds] for name, bounds in self.bounds.items()],
            "forms": list(map(list, self.forms.items())),
            "states": [[name, state.value] for name, state in self.states.items()],
            "stats": serialize(dict(self.stats)),
            "suspected": serialize(dict(self.suspected)),
            "shapes": self.shapes.to_dict(),
            "checks": serialize(dict(self.checks)),
            "n_restarts": serialize(dict(self.n_restarts)),
            "vacated": [field.to_dict() for field in self.vacated.values()],
        }

    @classmethod
    def from_dict(cls, state: Saved) -> "Learned":
        parts = "names", "records", "leaves", "late", "monotone"
        names = {part: state.get(part, ()) for part in parts}
        check_saved(all(low <= high for _, low, high in state["bounds"]), "range of numbers")
        loaded: dict[str, Any] = {
            **{part: tuple(plain_names(names[part])) for part in names if names[part] is not None},
            "fields": _fields_from(state["fields"]),
            "sizes": dict(state["sizes"]),
            "bounds": {name: (low, high) for name, low, high in state["bounds"]},
            "forms": {name: ValueForm(form).value for name, form in state["forms"]},
            "states": {name: FieldState(value) for name, value in state["states"]},
            "stats": deserialize(dict[Name, ColumnStats], state["stats"]),
            "suspected": dict(state["suspected"]),
            "shapes": ShapeHistory.from_dict(state["shapes"]),
            "checks": deserialize(dict[Name, Check], state["checks"]),
            "n_restarts": dict(state["n_restarts"]),
            "vacated": _fields_from(state["vacated"]),
        }
        return cls(**state | loaded)


def _fields_from(states: list[dict[str, Any]]) -> dict[Name, Field]:
    fields = (KINDS[state["kind"]].from_dict(state) for state in states)
    return {field.name: field for field in fields}
