"""What one batch teaches a hasher: new fields, and the kinds, spellings and knots of open ones.

A field is *open* until it has shown enough values. If they were too alike to tell much, as a
column of zeros is, it then *waits*: the compiled code reports any other value, which opens it
again. Otherwise it is *settled* for good, and its evidence is dropped.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._core import hash as core
from .evidence import ENOUGH_VALUES, Ambiguous, Evidence, Sample
from .inference import infer, sample_of, weigh
from .kinds import KINDS, Category, Field, Name, record
from .layout import DEFAULT_BUCKETS, MOST_BUCKETS, is_left_open
from .learned import Learned
from .names import Names, folded
from .parameters import Parameters, listed, plain_names
from .rows import Dicts, Naming, Rows

MOST_LATE_FIELDS = 2000
MOST_NOTICES = 10
_LONG_TAIL = 64
_BUCKETS_A_VALUE = 4  # at least, so that about a fifth of the values share theirs at most


class Lesson:
    """It changes only its own copies, so a batch that is refused leaves the hasher as it was."""

    def __init__(
        self, parameters: Parameters, learned: Learned, rows: Rows, is_final: bool
    ) -> None:
        self.parameters, self.learned, self.rows = parameters, learned, rows
        self.is_final = is_final  # whether this batch is all the data, as in `fit`
        self.is_first = False
        self.fields, self.evidence = dict(learned.fields), dict(learned.evidence)
        self.late = dict.fromkeys(learned.late)
        self.has_new_layout = False
        self.notices: list[str] = []  # to warn of, once the batch has been taken

    def result(self) -> Learned:
        n_rows = self.learned.n_rows + self.rows.n_rows
        fields, evidence, late = dict(self.fields), dict(self.evidence), tuple(self.late)
        return self.learned._replace(fields=fields, evidence=evidence, late=late, n_rows=n_rows)

    def start(self) -> None:
        """From the first batch."""
        parameters, self.is_first, self.has_new_layout = self.parameters, True, True
        if parameters.infer and not self.rows.n_rows:
            raise ValueError("`infer=True` needs a row to infer from, and X has none.")
        # Without `fields`, a record is opened only once its values have shown that it is one.
        given = parameters.fields or [name for name in parameters.named if "." not in str(name)]
        self.rows = Names(given, (), parameters.fields or (), parameters.strict).arranged(self.rows)
        self.learned = Learned(has_spare=parameters.infer)
        if (names := parameters.fields) is None:
            names = tuple(self._merged(plain_names(self.rows.names)))
            self.learned = self.learned._replace(names=names)
        for name in filter(parameters.needs_fitting, names):
            self._study(name)

    def go_on(self, open_fields: Iterable[Name], unknown: list[Any]) -> None:
        """From a later batch, which has been arranged."""
        present = set(self.rows.names)
        for name in open_fields:
            if name in present or not self.fields[name].skips_missing:
                self._study(name)
        if new := list(filter(self._is_wanted, unknown)):
            self._take_up(new)

    def reopen(self, surprises: Mapping[Name, list[int]]) -> bool:
        """Look again at waiting fields, given some rows that they did not expect. Any change?"""
        self.has_new_layout = False
        for name, rows in surprises.items():
            if name in self.evidence:
                self._study(name, also=rows)
        return self.has_new_layout

    def _merged(self, names: list[Name]) -> list[Name]:
        """Keys that differ only in case or spaces are one, unless a row has two of them."""
        if not (isinstance(self.rows, Dicts) and self.parameters.infer) or self.parameters.strict:
            return names
        alike = defaultdict(list)
        for name in names:
            alike[folded(name)].append(name)
        aliases: dict[Name, Name] = {}
        for keys in (keys for keys in alike.values() if len(keys) > 1):
            found = np.array([[key in row for key in keys] for row in self.rows.rows])
            if found.sum(axis=1).max() == 1:
                commonest = keys[found.sum(axis=0).argmax()]
                aliases |= {key: commonest for key in keys if key != commonest}
        self.rows = self.rows.renamed(aliases) if aliases else self.rows
        return [name for name in names if name not in aliases]

    def _is_wanted(self, name: Any) -> bool:
        if not (self.parameters.infer and self.learned.has_spare):
            return False
        if (fields := self.parameters.fields) is None:
            return True
        return any(str(name).startswith(f"{at}.") for at in self.learned.records if at in fields)

    def _take_up(self, names: list[Any]) -> None:
        room = MOST_LATE_FIELDS - len(self.late)
        new = self._merged(plain_names(names))[: max(0, room)]
        if not new:
            return
        if self.learned.names is not None:
            leaves = tuple(f"{name}." for name in self.learned.records)
            keys = (name for name in new if not str(name).startswith(leaves))
            self.learned = self.learned._replace(names=(*self.learned.names, *keys))
        self._add_fields(new, depth=0)
        self._announce(new)

    def _announce(self, new: list[Name]) -> None:
        if len(self.late) >= MOST_LATE_FIELDS:
            self.notices.append(
                f"The hasher has taken up {MOST_LATE_FIELDS:,} keys or columns that the first "
                "batch lacked, which is the limit, and ignores any more. If keys name items, "
                "move them into one field: {'items': {'a': 1, 'b': 2}}."
            )
        elif (n_notices := self.learned.n_notices + 1) <= MOST_NOTICES:
            self.learned = self.learned._replace(n_notices=n_notices)
            self.notices.append(
                f"The first batch lacked {listed(new)}, which the hasher takes up as fields from "
                "now on. If one is a label, or is not known when predicting, drop it from X or "
                "give `fields`. `strict=True` refuses new keys and columns."
                + " More will be taken up without a word."
                * (n_notices == MOST_NOTICES)
            )

    def _add_fields(self, names: list[Name], depth: int) -> None:
        if self.is_first:
            self.learned = self.learned._replace(leaves=(*self.learned.leaves, *names))
        else:
            names = names[: max(0, MOST_LATE_FIELDS - len(self.late))]
            self.late.update(dict.fromkeys(names))
        for name in filter(self.parameters.needs_fitting, names):
            self._study(name, depth=depth)

    def _study(self, name: Name, also: list[int] | None = None, depth: int = 0) -> None:
        kind, earlier = self.parameters.named.get(name), self.fields.get(name)
        if earlier is not None and earlier.inferred and not earlier.flexible:
            kind = earlier.kind  # its range has no room for another
        before = self.evidence.get(name, Evidence())
        if not before.n_values:
            before = replace(before, first_row=self.learned.n_rows)
        sample = sample_of(self.rows, name, also=also)
        if not sample.values and earlier is not None and earlier.skips_missing:
            return
        with Naming(name):
            evidence = weigh(before, sample, kind)
            if not evidence.is_open:
                return
            if is_record := kind is None and record.is_record(evidence, self._is_sure(name)):
                core.check_depth(depth + 1)
        if is_record:
            self._open_record(name, depth + 1)
            return
        field, evidence = self._read_as(name, kind, before, evidence, sample)
        with Naming(name):
            field = field.learn(earlier, sample, evidence, self.is_final)
        if name not in self.parameters.named:
            field = self._placed(field, earlier, evidence)
        self._keep(field, evidence)
        if self.is_final and earlier is None and isinstance(field, Category):
            self._grow(field, evidence)

    def _is_sure(self, name: Name) -> bool:
        """Whether a record need not wait for more rows: there are none, or a leaf was named."""
        return self.is_final or any(str(at).startswith(f"{name}.") for at in self.parameters.named)

    def _read_as(
        self, name: Name, kind: str | None, before: Evidence, evidence: Evidence, sample: Sample
    ) -> tuple[Field, Evidence]:
        """The field that the evidence speaks for. If it is ambiguous, every value is consulted."""
        try:
            field = self._infer(name, kind, evidence)
        except Ambiguous:
            try:
                if len(sample.values) < sample.n_present:
                    evidence = weigh(before, sample_of(self.rows, name, self.rows.n_rows), kind)
                field = self._infer(name, kind, evidence)
            except Ambiguous as error:
                return self._in_doubt(name, evidence, f"The field {name!r} {error}"), evidence
        evidence.is_ambiguous = False
        return field, evidence

    def _infer(self, name: Name, kind: str | None, evidence: Evidence) -> Field:
        if name in self.parameters.formats:
            return KINDS["time"].in_format(name, self.parameters.formats[name], evidence)
        with Naming(name):
            if kind is None:
                return infer(name, evidence)
            return KINDS[kind].infer(name, evidence, is_named=True) or self.fields[name]

    def _in_doubt(self, name: Name, evidence: Evidence, message: str) -> Field:
        if self.is_final or name in self.parameters.named:
            raise ValueError(message) from None
        if not evidence.is_ambiguous:
            self.notices.append(f"{message} Until its values tell, it is a category.")
        evidence.is_ambiguous = True
        evidence.shorten()
        return Category(name, tidy=True)

    def _placed(self, field: Field, earlier: Field | None, evidence: Evidence) -> Field:
        """An inferred field, with the properties of its range."""
        if field.name in self.late:
            return replace(field, inferred=True, flexible=True, skips_missing=True)
        skips_missing = earlier is not None and earlier.skips_missing
        if evidence.first_row is not None:
            n_rows = self.learned.n_rows + self.rows.n_rows - evidence.first_row
            skips_missing = evidence.n_present < n_rows / 2
        flexible = field.can_cross if earlier is None else earlier.flexible
        return replace(field, inferred=True, flexible=flexible, skips_missing=skips_missing)

    def _keep(self, field: Field, evidence: Evidence) -> None:
        name, earlier = field.name, self.fields.get(field.name)
        self.evidence[name] = evidence
        has_enough = evidence.n_fresh >= ENOUGH_VALUES and not field.is_provisional
        if (has_enough and not evidence.is_ambiguous) or not evidence.n_values:
            if waiting := field.waiting(evidence):
                field, evidence.is_open, evidence.first_row = waiting, False, None
            else:
                del self.evidence[name]
        if field != earlier:
            self.fields[name], self.has_new_layout = field, True
            if earlier is not None and earlier.kind != field.kind:
                bounds = {at: ends for at, ends in self.learned.bounds.items() if at != name}
                self.learned = self.learned._replace(bounds=bounds)

    def _open_record(self, name: Name, depth: int) -> None:
        self.evidence.pop(name, None)
        if self.fields.pop(name, None) and name not in self.late:
            self.fields[name] = Category(name, inferred=True, flexible=True, skips_missing=True)
        self.learned = self.learned._replace(records=(*self.learned.records, name))
        before, self.has_new_layout = set(self.rows.names), True
        self.rows = self.rows.flattened([name])
        leaves = [
            leaf for leaf in self.rows.names if leaf not in before and leaf not in self.fields
        ]
        self._add_fields(self._merged(leaves), depth)

    def _grow(self, field: Category, evidence: Evidence) -> None:
        """Give a category more buckets if its values would crowd the usual number."""
        few = DEFAULT_BUCKETS // _BUCKETS_A_VALUE
        # Chao's estimate of the values that a sample lacks. A long tail may have far more.
        repeats = Counter(evidence.counts.values())
        n_unseen = min(evidence.n_present, _LONG_TAIL * repeats[1] ** 2 / (2 * repeats[2] + 1))
        may_be_many = n_unseen > few or evidence.n_lists or field.separator
        if not (may_be_many and is_left_open(self.parameters.n_buckets)):
            return
        reader = core.RowReader((field.rules,), {}, (), False)
        block = self.rows.read(slice(0, self.rows.n_rows), [field], reader, False)
        codes = np.sort(np.r_[block.codes(0), block.item_codes()])
        if (n_distinct := np.count_nonzero(np.diff(codes))) > few:
            size = min(MOST_BUCKETS, 1 << int(_BUCKETS_A_VALUE * n_distinct).bit_length())
            self.learned = self.learned._replace(sizes={**self.learned.sizes, field.name: size})
