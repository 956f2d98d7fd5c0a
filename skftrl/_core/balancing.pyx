"""`class_weight="balanced"` on a stream. In NumPy, it would take as long as learning a row."""

cimport numpy as cnp

from .memory cimport doubles

cnp.import_array()


def balance(cnp.ndarray counts, classes, cnp.ndarray sample_weight):
    """The weight of each class after some more rows, and the new weight of each of those rows.

    A row's weight is multiplied by mean(counts) / counts[its class], where the mean is that of the
    classes seen. `classes` holds the number of each row's class, which is -1 only at weight 0.
    """
    classes = cnp.PyArray_FROM_OTF(classes, cnp.NPY_FLOAT64, cnp.NPY_ARRAY_CARRAY_RO)
    cdef cnp.npy_intp i, k, n_seen = 0, n_classes = len(counts), n_rows = len(classes)
    new_counts = cnp.PyArray_ZEROS(1, &n_classes, cnp.NPY_FLOAT64, 0)
    new_weights = cnp.PyArray_ZEROS(1, &n_rows, cnp.NPY_FLOAT64, 0)
    cdef const double* class_of = doubles(classes, n_rows)
    cdef const double* given = doubles(sample_weight, n_rows)
    cdef const double* before = doubles(counts, n_classes)
    cdef double* after = doubles(new_counts, n_classes)
    cdef double* weights = doubles(new_weights, n_rows)
    for i in range(n_rows):
        if 0 <= class_of[i] < n_classes:
            weights[i] = 1 if given == NULL else given[i]
            after[<cnp.npy_intp>class_of[i]] += weights[i]
    cdef double total = 0
    for k in range(n_classes):
        after[k] += before[k]
        n_seen += after[k] != 0
        total += after[k]
    for i in range(n_rows):
        if weights[i] != 0:
            weights[i] *= total / n_seen / after[<cnp.npy_intp>class_of[i]]
    return new_counts, new_weights
