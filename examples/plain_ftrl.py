"""FTRL-Proximal for logistic regression in plain Python, with each row a dict of its features."""

import math
from collections import defaultdict


class PlainFTRL:
    def __init__(self, learning_rate: float, beta: float = 1, l1: float = 0, l2: float = 0) -> None:
        self.learning_rate, self.beta, self.l1, self.l2 = learning_rate, beta, l1, l2
        self.z = defaultdict(float)  # the sum of the gradients, less the pulls towards old weights
        self.n = defaultdict(float)  # the sum of the squared gradients

    def inverse_step_size(self, n: float) -> float:
        return (self.beta + math.sqrt(n)) / self.learning_rate

    def weight(self, feature: str) -> float:
        """The closed form. Weights are never stored."""
        z, n = self.z[feature], self.n[feature]
        if abs(z) <= self.l1:
            return 0.0
        return -(z - math.copysign(self.l1, z)) / (self.inverse_step_size(n) + self.l2)

    def predict(self, row: dict[str, float]) -> float:
        """The probability that the row's label is 1."""
        margin = sum(self.weight(feature) * x for feature, x in row.items())
        return 1 / (1 + math.exp(-margin))

    def learn(self, row: dict[str, float], label: int) -> None:
        """Update the features that the row has, and no others."""
        error = self.predict(row) - label  # the derivative of the log loss in the margin
        for feature, x in row.items():
            gradient, n = error * x, self.n[feature]
            sigma = self.inverse_step_size(n + gradient**2) - self.inverse_step_size(n)
            self.z[feature] += gradient - sigma * self.weight(feature)
            self.n[feature] += gradient**2
