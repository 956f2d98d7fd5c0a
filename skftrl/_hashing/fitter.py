"""Fitting a hasher on one batch: which fields it has, and what is known of each."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping

import numpy as np

from .._core import hash as core
from .changes import Change
from .field_fitter import FieldFitter, FitContext, Progress
from .kinds import Category, Field, Name
from .layout import DEFAULT_BUCKETS, MOST_BUCKETS, is_left_open
from .learned import Learned
from .names import FieldNames, folded
from .parameters import HasherParams, listed, plain_names
from .rows import Dicts, Naming, Rows
from .shapes import as_usual
from .states import FieldState
from .stats import ColumnStats

MOST_FIRST_FIELDS = 100_000  # that no parameter names
MOST_LATE_FIELDS = 2000
MOST_NOTICES = 10
_LONG_TAIL = 64
_BUCKETS_A_VALUE = 4  # at least, so that about a fifth of the values share theirs at most


class BatchFitter:
    """It changes only its own copies, so a batch that is refused leaves the hasher as it was."""

    def __init__(
        self, parameters: HasherParams, learned: Learned, rows: Rows, first_row: int, is_final: bool
    ) -> None:
        self.parameters, self.learned, self.rows = parameters, learned, rows
        self.first_row = first_row  # the number of the batch's first row in the stream
        self.is_final = is_final  # whether this batch is all the data, as in `fit`
        self.is_first = False
        self.fields, self.states = dict(learned.fields), dict(learned.states)
        self.stats, self.sizes = dict(learned.stats), dict(learned.sizes)
        self.usual_shapes: dict[Name, np.ndarray] = {}  # of the fields that settle
        self.has_fitted = False  # any field
        self.late = dict.fromkeys(learned.late)
        self.has_new_layout = False
        self.notices: list[str] = []  # to warn of, once the batch has been taken
        self.changes: list[Change] = []  # of settled fields, likewise

    def result(self) -> Learned:
        if not self.has_fitted:
            return self.learned
        return self.learned._replace(
            shapes=self.learned.shapes.with_usual(self.usual_shapes),
            fields=dict(self.fields),
            states=dict(self.states),
            stats=dict(self.stats),
            sizes=dict(self.sizes),
            late=tuple(self.late),
        )

    def start(self) -> None:
        """Fit on the first batch."""
        parameters, self.is_first, self.has_new_layout = self.parameters, True, True
        if parameters.infer and not self.rows.n_rows:
            raise ValueError("`infer=True` needs a row to infer from, and X has none.")
        if parameters.fields is None:
            self._check_count(self.rows.keys if isinstance(self.rows, Dicts) else self.rows.names)
        # Without `fields`, a record is opened only once its values have shown that it is one.
        given = parameters.fields or [name for name in parameters.named if "." not in str(name)]
        self.rows = FieldNames(given, (), parameters.fields or (), parameters.strict).arranged(
            self.rows
        )
        self.learned = Learned(has_spare=parameters.infer, monotone=parameters.monotone)
        if (names := parameters.fields) is None:
            names = tuple(self._merged(plain_names(self.rows.names)))
            self.learned = self.learned._replace(names=names)
        self._fit_fields(dict.fromkeys(names))

    def go_on(self, open_fields: Iterable[Name], unknown: list[Hashable]) -> None:
        """Fit on a later batch, whose columns have been matched to the fields."""
        present = set(self.rows.names)
        names = (at for at in open_fields if at in present or not self.fields[at].skips_missing)
        self._fit_fields(dict.fromkeys(names))
        if new := list(filter(self._is_wanted, unknown)):
            self._take_up(new)

    def reopen(self, unexpected: Mapping[Name, list[int]]) -> bool:
        """Fit fields again on rows that they did not expect, and return whether any has changed."""
        self.has_new_layout = False
        self._fit_fields({name: rows for name, rows in unexpected.items() if name in self.stats})
        return self.has_new_layout

    def _check_count(self, names: Collection[Hashable]) -> None:
        if len(names) - len(self.parameters.named) > MOST_FIRST_FIELDS:
            raise ValueError(
                f"X has {len(names):,} keys, columns or leaves of records, and the limit is "
                f"{MOST_FIRST_FIELDS:,}. Name those to read in `fields` or, if keys name items, "
                "move them into one field: {'items': {'a': 1, 'b': 2}}."
            )

    def _merged(self, names: list[Name]) -> list[Name]:
        """Treat keys that differ only in case or spaces as one, unless a row has two of them."""
        if not (isinstance(self.rows, Dicts) and self.parameters.infer) or self.parameters.strict:
            return names
        alike = defaultdict(list)
        for name in names:
            alike[folded(name)].append(name)
        aliases: dict[Name, Name] = {}
        for keys in (keys for keys in alike.values() if len(keys) > 1):
            found = {key: self.rows.rows_with(key) for key in keys}
            if len(set().union(*found.values())) == sum(map(len, found.values())):
                commonest = max(keys, key=lambda key: len(found[key]))
                aliases |= {key: commonest for key in keys if key != commonest}
        self.rows = self.rows.renamed(aliases) if aliases else self.rows
        return [name for name in names if name not in aliases]

    def _is_wanted(self, name: Hashable) -> bool:
        if not (self.parameters.infer and self.learned.has_spare):
            return False
        if (fields := self.parameters.fields) is None:
            return True
        return any(str(name).startswith(f"{at}.") for at in self.learned.records if at in fields)

    def _take_up(self, names: list[Hashable]) -> None:
        """Make fields of keys or columns that the first batch lacked."""
        new = self._add_names(self._merged(plain_names(names)))
        if not new:
            return
        if self.learned.names is not None:
            leaves = tuple(f"{name}." for name in self.learned.records)
            keys = (name for name in new if not str(name).startswith(leaves))
            self.learned = self.learned._replace(names=(*self.learned.names, *keys))
        self._fit_fields(dict.fromkeys(new))
        self._announce(new)

    def _add_names(self, names: list[Name]) -> list[Name]:
        """Record new keys, columns or leaves, and return those for which there is room."""
        if self.is_first:
            self.learned = self.learned._replace(leaves=(*self.learned.leaves, *names))
            self._check_count([*(self.learned.names or ()), *self.learned.leaves])
            return names
        names = names[: max(0, MOST_LATE_FIELDS - len(self.late))]
        self.late.update(dict.fromkeys(names))
        return names

    def _announce(self, new: list[Name]) -> None:
        if len(self.late) >= MOST_LATE_FIELDS:
            self.notices.append(
                f"The hasher has taken up {MOST_LATE_FIELDS:,} keys or columns that the first "
                "batch lacked, which is the limit, and ignores any more. If keys name items, "
                "move them into one field: {'items': {'a': 1, 'b': 2}}."
            )
        elif (n_notices := self.learned.n_notices + 1) <= MOST_NOTICES:
            self.learned = self.learned._replace(n_notices=n_notices)
            notice = (
                f"The first batch lacked {listed(new)}, which the hasher takes up as fields from "
                "now on. If one is a label, or is not known when predicting, drop it from X or "
                "give `fields`. `strict=True` refuses new keys and columns."
            )
            if n_notices == MOST_NOTICES:
                notice += " Any more will be taken up without a warning."
            self.notices.append(notice)

    def _fit_fields(self, unexpected: Mapping[Name, list[int] | None], depth: int = 0) -> None:
        """Fit these fields, with any rows that they must see, and then the leaves of records."""
        context, records = FitContext(self.parameters, self.rows, self.first_row, self.is_final), []
        for name in filter(self.parameters.needs_fitting, unexpected):
            before = Progress(
                self.fields.get(name),
                self.states.get(name, FieldState.EMPTY),
                self.stats.get(name) or ColumnStats(),
            )
            fitter = FieldFitter(context, name, before, is_late=name in self.late)
            after = fitter.fit(
                unexpected[name], self.learned.states.get(name) is FieldState.SETTLED
            )
            self.has_fitted = True
            if after is None:
                continue
            if not self.is_first and _is_news(before, after):
                self.changes.append(Change(name, before.field, is_fresh=False))
            if after.field is None:
                records.append(name)
            else:
                self._keep(after.field, before, after)
        if records:
            with Naming(records[0]):
                core.check_depth(depth + 1)
            self._fit_fields(dict.fromkeys(self._open_records(records)), depth + 1)

    def _open_records(self, records: list[Name]) -> list[Name]:
        """Replace these records by their leaves, and return the names of those."""
        for name in records:
            self.stats.pop(name, None)
            self.states.pop(name, None)
            if self.fields.pop(name, None) and name not in self.late:
                self.fields[name] = Category(
                    name, inferred=True, flexible=True, skips_missing=True, times_as_text=True
                )
        self.learned = self.learned._replace(records=(*self.learned.records, *records))
        before, self.has_new_layout = {*self.rows.names, *self.fields}, True
        all_records = set(self.learned.records)
        while records:  # as one that was a record before may have known ones within it
            self.rows = self.rows.flattened(records)
            records = [name for name in self.rows.names if name in all_records]
        return self._add_names(self._merged([at for at in self.rows.names if at not in before]))

    def _keep(self, field: Field, before: Progress, after: Progress) -> None:
        name, stats = field.name, after.stats
        self.states[name], self.stats[name] = after.state, stats
        if after.ambiguity and before.state is not FieldState.AMBIGUOUS:
            self.notices.append(f"{after.ambiguity} Until its values tell, it is a category.")
        if not after.state.is_open:
            stats.was_settled = after.state is FieldState.SETTLED
            if expecting := field.expecting(stats):
                field = expecting
            else:
                del self.stats[name]
                if stats.shapes is not None:
                    self.usual_shapes[name] = as_usual(stats.shapes)
        if field != before.field:
            self.fields[name], self.has_new_layout = field, True
        if before.field is not None and before.field.kind != field.kind:
            bounds = {at: ends for at, ends in self.learned.bounds.items() if at != name}
            forms = {at: form for at, form in self.learned.forms.items() if at != name}
            self.learned = self.learned._replace(bounds=bounds, forms=forms)
        if self.is_final and before.field is None and isinstance(field, Category):
            self._grow(field, stats)

    def _grow(self, field: Category, stats: ColumnStats) -> None:
        """Give a category more buckets if its values would crowd the usual number."""
        few = DEFAULT_BUCKETS // _BUCKETS_A_VALUE
        # Chao's estimate of the values that a sample lacks. A long tail may have far more.
        repeats = Counter(stats.counts.values())
        n_unseen = min(stats.n_present, _LONG_TAIL * repeats[1] ** 2 / (2 * repeats[2] + 1))
        may_be_many = n_unseen > few or stats.n_lists or field.separator
        if not (may_be_many and is_left_open(self.parameters.n_buckets)):
            return
        reader = core.RowReader((field.rules,), {}, (), False)
        rows = self.rows.having(field.name)
        block = rows.read(slice(0, rows.n_rows), [field], reader, False)
        codes = np.sort(np.r_[block.codes(0), block.item_codes()])
        if (n_distinct := np.count_nonzero(np.diff(codes))) > few:
            size = 1 << int(_BUCKETS_A_VALUE * n_distinct).bit_length()
            self.sizes[field.name] = min(MOST_BUCKETS, size)


def _is_news(before: Progress, after: Progress) -> bool:
    """Whether to warn that a field, which had settled on a few values, is now read differently.

    Zeros that turn out to be flags, or flags that turn out to be counts, need no warning. An
    ambiguity has its own.
    """
    old, new = before.field, after.field
    if old is None or not before.stats.was_settled or after.ambiguity:
        return False
    if isinstance(new, Category) and new.flags:
        return False
    if not isinstance(old, Category) or new is None:
        return new is None or new.kind != old.kind
    if isinstance(new, Category):
        return new.separator != old.separator
    return not (old.flags and new.kind == "smooth")
