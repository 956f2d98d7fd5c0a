# Each loss returns its value at a margin, and leaves its derivative there in `gradient`.

from libc.math cimport expm1, fabs, log

cpdef enum:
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

cdef struct Loss:
    int kind
    double parameter  # epsilon, the quantile or the power
    Py_ssize_t n_outputs  # of one candidate; a table may hold several side by side
    double* positive_sums  # for each output: the sum of the targets above 0, and their weight


# The C library's exp and log1p do not vectorise, and their last bit depends on the platform.

cdef inline double cubic(double x, double a, double b, double c, double d) noexcept nogil:
    return (a + b * x) + (c + d * x) * (x * x)


cdef inline double exponential(double x) noexcept nogil:
    """exp(x) as 2**k exp(f), with the Taylor series for |f| <= log(2) / 2."""
    cdef double rounder = 6755399441055744.0  # adding 1.5 * 2**52 leaves k in the low bits
    cdef double power, k, f, f4
    cdef uint64_t bits
    x = clip(x, 700.0)  # the range of a double
    power = x * 1.4426950408889634 + rounder
    k = power - rounder
    f = (x - k * 0.6931471803691238) - k * 1.9082149292705877e-10  # log(2), in two parts
    f4 = (f * f) * (f * f)
    memcpy(&bits, &power, 8)
    bits = (bits + 1023) << 52
    memcpy(&power, &bits, 8)
    return power * cubic(
        f4,
        cubic(f, 1, 1, 1 / 2.0, 1 / 6.0),
        cubic(f, 1 / 24.0, 1 / 120.0, 1 / 720.0, 1 / 5040.0),
        cubic(f, 1 / 40320.0, 1 / 362880.0, 1 / 3628800.0, 1 / 39916800.0),
        1 / 479001600.0,
    )


cdef inline double log_one_plus(double x) noexcept nogil:
    """log(1 + x) for 0 <= x <= 1, to 13 digits, from the series of 2 atanh(x / (2 + x))."""
    cdef double s = x / (2 + x), s2 = s * s, s8 = (s2 * s2) * (s2 * s2)
    return 2 * s * cubic(
        s8,
        cubic(s2, 1, 1 / 3.0, 1 / 5.0, 1 / 7.0),
        cubic(s2, 1 / 9.0, 1 / 11.0, 1 / 13.0, 1 / 15.0),
        cubic(s2, 1 / 17.0, 1 / 19.0, 1 / 21.0, 1 / 23.0),
        1 / 25.0,
    )


cdef inline double logistic(double margin, double y, double* gradient) noexcept nogil:
    cdef double odds = exponential(-fabs(margin))  # of the less likely class, so at most 1
    gradient[0] = (1.0 if margin >= 0 else odds) / (1 + odds) - y
    return at_least(margin, 0.0) - y * margin + log_one_plus(odds)


cdef inline double hinge(double margin, double y, double* gradient, bint squared) noexcept nogil:
    cdef double sign = 2 * y - 1, gap = at_least(1 - sign * margin, 0.0)
    gradient[0] = -sign * (2 * gap if squared else <double>(gap > 0))
    return gap * gap if squared else gap


cdef inline double squared_error(double error, double* gradient) noexcept nogil:
    gradient[0] = error
    return error * error / 2


cdef inline double huber(double error, double epsilon, double* gradient) noexcept nogil:
    gradient[0] = clip(error, epsilon)
    return gradient[0] * (error - gradient[0] / 2)


cdef inline double pinball(
    double error, double over, double under, double* gradient
) noexcept nogil:
    gradient[0] = over if error > 0 else -under if error < 0 else 0.0
    return gradient[0] * error


cdef inline double largest_plausible_mean(double y, double typical) noexcept nogil:
    """Behind a log link, a gradient sees a mean of at most e**3 times a plausible target."""
    return 20.085536923187668 * at_least(at_least(y, typical), 1.0)


cdef inline double poisson(
    double margin, double y, double typical, double* gradient
) noexcept nogil:
    """Half the deviance."""
    cdef double mean = exponential(margin)
    gradient[0] = at_most(mean, largest_plausible_mean(y, typical)) - y
    return finite(mean - y + (y * (log(y) - margin) if y > 0 else 0.0))


cdef double tweedie(
    double margin, double y, double power, double typical, double* gradient
) noexcept nogil:
    """Half the deviance. The gradient sees a mean of at least a thousandth of y, or of 1."""
    cdef double log_y = log(y) if y > 0 else 0.0, rise = 2 - power, fall = 1 - power
    cdef double plausible = at_most(margin, log(largest_plausible_mean(y, typical)))
    gradient[0] = exponential(rise * plausible)
    if y <= 0:
        return finite(exponential(rise * margin) / rise)
    cdef double excess = margin - log_y
    plausible = at_least(plausible, at_most(log_y, 0.0) - 7)
    gradient[0] = exponential(rise * plausible) - y * exponential(fall * plausible)
    return finite(exponential(rise * log_y) * (box_cox(excess, rise) - box_cox(excess, fall)))


cdef inline double box_cox(double log_x, double exponent) noexcept nogil:
    """(x**exponent - 1) / exponent, which tends to log(x)."""
    return expm1(at_most(exponent * log_x, 700.0)) / exponent if exponent != 0 else log_x


cdef inline double typical_target(double* sums, double y, double sample_weight) noexcept nogil:
    """The running mean of the targets above 0: unlike the plain mean, zeros do not lower it."""
    if y > 0:
        sums[0] += sample_weight * y
        sums[1] += sample_weight
    return sums[0] / sums[1] if sums[1] > 0 else 0.0


cdef inline void softmax(
    const double* restrict margins, const double* restrict y,
    double* restrict gradients, double* restrict values, Py_ssize_t n_classes,
) noexcept nogil:
    """The loss of all classes together goes to each of them, so that it is also their mean."""
    cdef double top = margins[0], total = 0, value = 0
    cdef Py_ssize_t k
    for k in range(n_classes):
        top = at_least(margins[k], top)
    for k in range(n_classes):
        gradients[k] = exponential(margins[k] - top)
    for k in range(n_classes):
        total += gradients[k]
        value += y[k] * (top - margins[k])
    value += log(total)
    for k in range(n_classes):
        gradients[k] = gradients[k] / total - y[k]
        values[k] = value


cdef inline void loss_and_gradient(
    const Loss* loss, const double* restrict margins, const double* restrict y,
    const double* sample_weight, double* restrict gradients, double* restrict values,
    Py_ssize_t n_rows, Py_ssize_t n_outputs,
) noexcept nogil:
    """The loss and its derivative, for every output of some rows."""
    cdef Py_ssize_t k, size = n_rows * n_outputs
    cdef double error, typical
    if loss.kind == LOGISTIC:
        for k in range(size):
            values[k] = logistic(margins[k], y[k], &gradients[k])
    elif loss.kind == SQUARED_ERROR:
        for k in range(size):
            values[k] = squared_error(margins[k] - y[k], &gradients[k])
    elif loss.kind == SOFTMAX:
        k = 0
        while k < size:
            softmax(&margins[k], &y[k], &gradients[k], &values[k], loss.n_outputs)
            k += loss.n_outputs
    else:
        for k in range(size):
            error = margins[k] - y[k]
            if loss.kind == HUBER:
                values[k] = huber(error, loss.parameter, &gradients[k])
            elif loss.kind == ABSOLUTE_ERROR:
                values[k] = pinball(error, 1, 1, &gradients[k])
            elif loss.kind == QUANTILE:
                values[k] = pinball(error, 1 - loss.parameter, loss.parameter, &gradients[k])
            elif loss.kind == HINGE or loss.kind == SQUARED_HINGE:
                values[k] = hinge(margins[k], y[k], &gradients[k], loss.kind == SQUARED_HINGE)
            else:
                typical = typical_target(
                    &loss.positive_sums[2 * (k % n_outputs)], y[k],
                    1.0 if sample_weight == NULL else sample_weight[k // n_outputs],
                )
                if loss.kind == POISSON:
                    values[k] = poisson(margins[k], y[k], typical, &gradients[k])
                else:
                    values[k] = tweedie(margins[k], y[k], loss.parameter, typical, &gradients[k])


def both_probabilities(cnp.ndarray margins):
    """For each margin of the second of two classes, the probability of each."""
    cdef Py_ssize_t i, size = cnp.PyArray_SIZE(margins)
    result = np.empty((size, 2))
    cdef const double* given = doubles(margins, size)
    cdef double* out = doubles(result, 0)
    with nogil:
        for i in range(size):  # against a target of 0, the gradient is the probability
            logistic(-given[i], 0, &out[2 * i])
            logistic(given[i], 0, &out[2 * i + 1])
    return result
