# What Python and the compiled code must agree on. Python reads the same names from codes.pyx.

cpdef enum:  # the losses
    LOGISTIC
    SOFTMAX
    HINGE
    SQUARED_HINGE
    SQUARED_ERROR
    HUBER
    ABSOLUTE_ERROR
    QUANTILE
    POISSON
    TWEEDIE

cpdef enum:  # the findings of a scan, as bits
    BAD_INDPTR = 1
    BAD_INDEX = 2
    BAD_VALUE = 4
    UNSORTED = 8
    HAS_ZEROS = 16

cpdef enum:  # why learning stopped
    FINISHED
    FULL  # a sparse table must grow
    NEW_SCALE  # the target's spread has moved far from its scale

cpdef enum:  # the kinds of index
    DENSE
    SLOT_ARRAY
    HASH_MAP
    BITMAP

cpdef enum:
    WINDOW = 2000  # the rows that a running mean and variance remember
    FAR = 16  # spreads: further out, values and errors are clipped
    LARGE = 8  # indicators, tf-idf and hashed tables have no larger values, and need no scale
    DENSE_SHARE = 8  # a row that has more than this part of the columns is dense

cdef enum:  # a model's tables; the first have a cell for each column of X
    WEIGHTS
    FACTORS
    INTERCEPT
    FIRST_BIAS
    HIDDEN
    HIDDEN_BIAS
    OUTPUT
    N_TERMS
    N_SPARSE_TERMS = 2

# Python holds arrays of these structs, whose dtypes are made from them. All fields are doubles.

cdef struct Average:
    double weight, mean, variance

cdef struct Moments:  # see moments.pxd
    Average overall
    Average recent  # of the latest values alone
    double n_values, n_recent, n_changes
    double outlier_limit  # the limit that recent outliers have opened
    double last_hash  # four bits of a hash of the latest value

cdef struct OutputScaler:  # of one output; see targets.pxd
    double center, scale  # a margin is center + scale * the sum of the terms
    double spread  # of the target; 0 until it has varied
    double error_limit
    double observed, expected  # the base rate is their ratio
    double ratio  # as it was when `center` was last set
    double n_rows, n_events  # without weights
    Moments moments

cdef struct TrackedColumn:  # see scaling.pyx
    double center, scale  # in use, if `is_scaled`
    double is_scaled
    double n_present, n_rows  # recent counts, whose ratio is the share of rows that have it
    double counted_until  # the number of sampled rows that those cover
    double seen_at  # the model's step
    Moments moments
