"""From what each block holds to the one schema of the model. This runs on the client."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from .._input.labels import warn_of_ids
from .._input.names import check_same_columns
from .._input.reader import NOTHING_TO_FIT, Reader, Schema, check_signs
from .._input.targets import Labels, Numbers, joined_labels
from .._settings import Settings
from .._utils.warn import warn
from .shards import BlockSummary, ReadPlan, check_indexes, naming


def needs_labels(reader: Reader, classes: ArrayLike | None) -> bool:
    """Whether each block must say which labels it holds."""
    return classes is None or reader.adds_classes or reader.class_weight == "balanced"


def plan_reading(
    settings: Settings,
    known: Schema | None,
    summaries: dict[int, BlockSummary],
    classes: ArrayLike | None,
) -> ReadPlan:
    """Decide how to read all blocks from their summaries. `known` is the schema of a warm start."""
    if not summaries:
        raise ValueError(NOTHING_TO_FIT)
    check_indexes([mismatch for summary in summaries.values() for mismatch in summary.mismatches])
    reader, schema = settings.reader, _common_schema(known, summaries)
    no_y = np.empty((0, *next(iter(summaries.values())).y_shape))
    if not reader.is_classifier:
        targets = schema.targets or Numbers.discover(no_y, reader.loss)
        return ReadPlan(settings, reader, schema.with_targets(targets))
    found = {index: summary.labels for index, summary in summaries.items() if summary.labels}
    y = _joined_classes(found) if found else no_y
    are_declared = all(summary.is_categorical for summary in summaries.values())
    labels = reader.find_labels(schema.targets, y, range(len(y)), classes, are_declared)
    if known is None and classes is None and found:
        warn_of_ids(len(labels.classes), sum(summary.n_rows for summary in summaries.values()))
    if reader.class_weight == "balanced":
        labels, class_weight = _balance(labels, list(found.values()))
        reader = replace(reader, class_weight=class_weight)
    return ReadPlan(settings, reader, schema.with_targets(labels))


def _common_schema(known: Schema | None, summaries: dict[int, BlockSummary]) -> Schema:
    first_index, first = next(iter(summaries.items()))
    dtype = np.result_type(*{summary.schema.dtype for summary in summaries.values()})
    schema = known or replace(first.schema, dtype=dtype)
    if known and (known.names is None) != (first.schema.names is None):
        warn(
            "Only one of X and the fitted model has feature names, so the columns are matched by "
            "position."
        )
    source = "the model" if known else f"block {first_index}"
    for index, summary in summaries.items():
        found = summary.schema
        with naming(index):
            if found.n_features != schema.n_features:
                raise ValueError(
                    f"the number of columns of X is {found.n_features}, and in {source} "
                    f"{schema.n_features}."
                )
            if summary.y_shape != first.y_shape:
                raise ValueError(
                    f"the shape of a row of y is {summary.y_shape}, and in block {first_index} "
                    f"{first.y_shape}."
                )
            names = found.names_of("X"), schema.names_of("X")
            check_same_columns("X", *names, f"those of {source}")
            check_signs(found.signs, schema.signs)
            for argument in ("y", "offset"):
                schema = schema.with_names(argument, found.names_of(argument))
    return schema


def _joined_classes(found: dict[int, Labels]) -> np.ndarray:
    has_text = {labels.classes.dtype.kind in "OSU": index for index, labels in found.items()}
    if len(has_text) > 1:  # joining them would turn the numbers into text
        raise ValueError(
            f"In block {has_text[True]}: the labels are text, and in block {has_text[False]} "
            "numbers. Labels must be all text or all whole numbers."
        )
    return joined_labels("y", [labels.classes for labels in found.values()])


def _balance(labels: Labels, found: list[Labels]) -> tuple[Labels, dict[object, float]]:
    """Return the labels with the counts of all blocks, and the class weights that follow."""
    # Each class as one row that weighs as much as all of its rows. An unknown one is refused later.
    counts = dict.fromkeys(labels.classes.tolist(), 0.0)
    for some in found:
        for label, count in zip(some.classes.tolist(), some.counts, strict=True):
            if label in counts:
                counts[label] += count
    totals = np.array(list(counts.values()))
    labels, weighed = labels.weigh(np.arange(len(totals)), totals, "balanced")
    return labels, dict(zip(counts, weighed / np.where(totals, totals, 1), strict=True))
