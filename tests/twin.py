"""A slow and obvious FTRL in NumPy, to hold the compiled one to."""

import numpy as np
import scipy.sparse as sp
from scipy.special import expit, logsumexp, softmax, xlogy
from sklearn.metrics import mean_tweedie_deviance


class Weights:
    def __init__(
        self,
        shape,
        learning_rate=1.0,
        learning_rate_power=-0.5,
        beta=1.0,
        initial_accumulator=0.0,
        l1=0.0,
        l2=0.0,
        l2_shrinkage=0.0,
        is_vector=False,
    ):
        self.z, self.n, self.is_vector = np.zeros(shape), np.zeros(shape), is_vector
        self.r = lambda n: (
            (beta + (initial_accumulator + n) ** -learning_rate_power) / learning_rate
        )
        self.l1, self.l2, self.l2_shrinkage = l1, l2, l2_shrinkage

    def w(self, at=slice(None)):
        z, divisor = self.z[at], self.r(self.n[at]) + self.l2
        excess = np.clip(z, -self.l1, self.l1) - z
        return np.divide(excess, divisor, out=np.zeros(z.shape), where=divisor > 0)

    def update(self, at, gradient, multiplier=1.0, w=None):
        w, n = self.w(at) if w is None else w, self.n[at]
        g = gradient + self.l2_shrinkage * w
        square = (g * g).mean(axis=-1, keepdims=True) if self.is_vector else g * g
        self.z[at] += multiplier * g - (self.r(n + square) - self.r(n)) * w
        self.n[at] += square

    def update_factors(self, at, x, gradient, multiplier=1.0, shares=1.0):
        """Each vector's n adds the row's mean squared gradient, as if at its own value of x."""
        if not len(x):
            return
        w, n = self.w(at), self.n[at]
        square = x[:, None] ** 2 * np.mean((gradient / x[:, None]) ** 2)
        shrinkage = np.minimum(
            multiplier * self.l2_shrinkage * shares, self.r(n + square) + self.l2
        )
        self.z[at] += multiplier * gradient + (shrinkage - self.r(n + square) + self.r(n)) * w
        self.n[at] += square

    def forget(self, decay):
        self.z *= decay
        self.n *= decay**2


def loss_and_gradient(loss, margin, y, epsilon=1.35, quantile=0.5, power=1.5):
    error, sign = margin - y, 2 * y - 1
    gap = np.maximum(1 - sign * margin, 0)
    if loss == "softmax":
        return logsumexp(margin) - y @ margin, softmax(margin) - y
    if loss == "log_loss":
        return np.logaddexp(0, margin) - y * margin, expit(margin) - y
    if loss == "hinge":
        return gap, -sign * (gap > 0)
    if loss == "squared_hinge":
        return gap**2, -2 * sign * gap
    if loss == "squared_error":
        return error**2 / 2, error
    if loss == "huber":
        value = np.where(abs(error) < epsilon, error**2 / 2, epsilon * (abs(error) - epsilon / 2))
        return value, np.clip(error, -epsilon, epsilon)
    if loss == "absolute_error":
        return abs(error), np.sign(error)
    if loss == "quantile":
        derivative = (1 - quantile) * (error > 0) - quantile * (error < 0)
        return derivative * error, derivative
    if loss == "tweedie":
        mean = np.exp(margin)
        return mean_tweedie_deviance(y, mean, power=power) / 2, (mean - y) * mean ** (1 - power)
    assert loss == "poisson"
    return xlogy(y, y) - y * margin - y + np.exp(margin), np.exp(margin) - y


def pairwise(v, x):
    """The pairwise term of a margin, and its gradient in each factor."""
    scaled = v * x[:, None]
    return np.triu(scaled @ scaled.T, 1).sum(), x[:, None] * (scaled.sum(axis=0) - scaled)


class Twin:
    """`Y` has a column for each output: for classes, an indicator."""

    def __init__(self, shape, loss, half_life=None, factors=None, quantile=0.5, power=1.5, **rule):
        self.weights = Weights(shape, **rule)
        self.intercept = Weights(shape[1], **{**rule, "l1": 0, "l2": 0, "l2_shrinkage": 0})
        self.loss, self.half_life, self.factors = loss, half_life, factors
        self.shape_of_loss = {"quantile": quantile, "power": power}
        self.total = self.total_weight = 0.0

    def learn(self, X, Y, sample_weight=None, offset=None, schedule=None):
        X = sp.csr_matrix(X, dtype=float)
        for i, y in enumerate(np.reshape(Y, (X.shape[0], -1)).astype(float)):
            at, x = X[i].indices, X[i].data
            weight = 1 if sample_weight is None else sample_weight[i]
            multiplier = 1 if schedule is None else schedule[i]
            margin = x @ self.weights.w(at) + self.intercept.w()
            margin += 0 if offset is None else offset[i]
            if self.factors:
                term, gradient = pairwise(self.factors.w(at), x)
                margin += term
            value, derivative = loss_and_gradient(self.loss, margin, y, **self.shape_of_loss)
            self.total += weight * np.mean(value)
            self.total_weight += weight
            self.weights.update(at, np.outer(x, weight * derivative), multiplier)
            self.intercept.update(slice(None), weight * derivative, multiplier)
            if self.factors:
                self.factors.update_factors(at, x, weight * derivative * gradient, multiplier)
            if self.half_life:
                for part in filter(None, (self.weights, self.intercept, self.factors)):
                    part.forget(2 ** (-1 / self.half_life))
        return self


def network(v, x, first_bias, hidden, hidden_bias, output):
    """The network's part of the margins, and what its gradients need."""
    s = x @ v
    u = np.r_[np.maximum(s + first_bias[0], 0), (s**2 - x**2 @ v**2) / 2]
    top = np.r_[u, np.maximum(hidden @ u + hidden_bias[0], 0)]
    return output @ top, s, u, top


def network_gradients(derivative, v, x, first_bias, hidden, hidden_bias, output):
    """In the factors and in each layer, from the loss's derivative in the margins."""
    _, s, u, top = network(v, x, first_bias, hidden, hidden_bias, output)
    by_top = derivative @ output
    by_h = by_top[len(u) :] * (top[len(u) :] > 0)
    by_s, by_pairs = np.split(by_top[: len(u)] + by_h @ hidden, 2)
    by_s = by_s * (u[: len(s)] > 0)
    by_v = x[:, None] * (by_s + by_pairs * (s - x[:, None] * v))
    return by_v, by_s[None], np.outer(by_h, u), by_h[None], np.outer(derivative, top)
