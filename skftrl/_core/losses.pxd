# Each loss returns its value at a margin, and leaves its derivative there in `gradient`.

from libc.math cimport expm1, fabs, log
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from .codes cimport (
    ABSOLUTE_ERROR,
    HINGE,
    HUBER,
    LOGISTIC,
    POISSON,
    QUANTILE,
    SOFTMAX,
    SQUARED_ERROR,
    SQUARED_HINGE,
)
from .update cimport at_least, at_most, clip, finite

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
    cdef double sign = 2 * y - 1, violation = at_least(1 - sign * margin, 0.0)
    gradient[0] = -sign * (2 * violation if squared else <double>(violation > 0))
    return violation * violation if squared else violation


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


cdef inline double tweedie(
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
    int kind, double parameter, const double* quantiles, const double* restrict margins,
    const double* restrict y, const double* restrict typical, double* restrict gradients,
    double* restrict values, Py_ssize_t size, Py_ssize_t n_outputs,
) noexcept nogil:
    """The loss and its derivative, for `n_outputs` margins of each replica.

    `parameter` is epsilon or the power, `quantiles` has one for each output, and `typical` is a
    usual target above 0.
    """
    cdef Py_ssize_t k, output = 0
    cdef double error
    if kind == LOGISTIC:
        for k in range(size):
            values[k] = logistic(margins[k], y[k], &gradients[k])
    elif kind == SQUARED_ERROR:
        for k in range(size):
            values[k] = squared_error(margins[k] - y[k], &gradients[k])
    elif kind == SOFTMAX:
        k = 0
        while k < size:
            softmax(&margins[k], &y[k], &gradients[k], &values[k], n_outputs)
            k += n_outputs
    else:
        for k in range(size):
            error = margins[k] - y[k]
            if kind == HUBER:
                values[k] = huber(error, parameter, &gradients[k])
            elif kind == ABSOLUTE_ERROR:
                values[k] = pinball(error, 1, 1, &gradients[k])
            elif kind == QUANTILE:
                values[k] = pinball(error, 1 - quantiles[output], quantiles[output], &gradients[k])
                output = output + 1 if output + 1 < n_outputs else 0
            elif kind == HINGE or kind == SQUARED_HINGE:
                values[k] = hinge(margins[k], y[k], &gradients[k], kind == SQUARED_HINGE)
            elif kind == POISSON:
                values[k] = poisson(margins[k], y[k], typical[k], &gradients[k])
            else:
                values[k] = tweedie(margins[k], y[k], parameter, typical[k], &gradients[k])
