"""What the tests of inference share."""

import warnings

from skftrl import FieldHasher, OnlinePipeline


def rows_of(values, name="x"):
    return [{name: value} for value in values]


def same(left, right):
    return left.shape == right.shape and (left != right).nnz == 0


def fitted(values, **params):
    return FieldHasher(infer=True, **params).fit(rows_of(values))


def hashed(values, **params):
    return FieldHasher(infer=True, **params).fit_transform(rows_of(values))


def reads_alike(hasher, *values):
    first, *others = (hasher.transform(rows_of([value])) for value in values)
    return all(same(first, other) for other in others)


def pipeline(model, **params):
    return OnlinePipeline([("hash", FieldHasher(infer=True, **params)), ("model", model)])


def stream(model, X, y=None, size=200):
    """Learn batch by batch, and return the warnings that a field was inferred anew."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for start in range(0, len(X), size):
            rows = slice(start, start + size)
            model.partial_fit(X[rows], None if y is None else y[rows])
    return [str(warning.message) for warning in caught if "inferred anew" in str(warning.message)]
