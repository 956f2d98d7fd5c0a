"""
Knots, the L1 threshold and averaging
=====================================

Three ideas behind the models, each in a picture.
"""

# %%
# Knots
# -----
# A smooth field turns a number into the two knots on either side of it, each with a value that
# falls with its distance. The model learns a weight for each knot, and so a curve that is straight
# between them. Knots lie closer together where there are more rows. There are three sets, from
# coarse to fine, and the upper panel shows the coarsest.

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skftrl import FieldHasher, FMRegressor, FTRLRegressor, OnlinePipeline

rng = np.random.default_rng(0)
price = rng.lognormal(3, 0.6, 20_000)
effect = np.sin(np.sqrt(price)) + rng.normal(0, 0.5, len(price))
steps = [("hash", FieldHasher(smooth=["price"])), ("model", FTRLRegressor(random_state=0))]
model = OnlinePipeline(steps).fit(pd.DataFrame({"price": price}), effect)

grid = pd.DataFrame({"price": np.linspace(4.5, 90, 1000) + 1e-6})
features = model["hash"].transform(grid)
values = features[:, np.unique(features.indices)].toarray()
is_coarse_knot = (values.min(axis=0) == 0) & (values.max(axis=0) > 0.6)

_, (top, bottom) = plt.subplots(2, sharex=True, figsize=(7, 4.5), layout="constrained")
top.plot(grid["price"], values[:, is_coarse_knot])
top.set_ylabel("value of each knot")
bottom.scatter(price[:1500], effect[:1500], s=3, color="lightgrey", label="rows")
bottom.plot(grid["price"], model.predict(grid), label="learned curve")
bottom.set(xlabel="price", ylabel="target", xlim=(0, 90))
bottom.legend()

# %%
# The L1 threshold
# ----------------
# A feature's ``z`` adds up its gradients. Its weight is exactly 0 while ``abs(z)`` is at most
# ``l1``. The gradients of a useless feature mostly cancel, so it seldom leaves the threshold. Those
# of a useful feature add up, and it soon gets out.

X = rng.normal(size=(1500, 12))
y = 0.6 * X[:, 0] - 0.3 * X[:, 1] + rng.normal(size=len(X))
linear = FTRLRegressor(
    learning_rate=0.1, l1=60, standardize=False, normalize_y=False, random_state=0
)
starts = range(0, len(X), 10)
paths = np.array([linear.partial_fit(X[at : at + 10], y[at : at + 10]).coef_ for at in starts])

_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
z = np.linspace(-180, 180, 361)
left.axvspan(-60, 60, color="0.92", label="abs(z) <= l1")
left.plot(z, (z.clip(-60, 60) - z) / 200)
left.set(xlabel="z", ylabel="weight, for r(n) = 200")
left.legend()
right.plot(starts, paths[:, 2:], color="grey", label=["10 useless features"] + [None] * 9)
right.plot(starts, paths[:, :2], label=["true weight 0.6", "true weight -0.3"])
right.set(xlabel="rows learned", ylabel="weight, with l1 = 60")
right.legend(loc="center right")

# %%
# Averaging
# ---------
# The latest weights jump about with the noise of each batch. A model with an automatic
# ``factor_learning_rate`` predicts with an average of its weights instead, which holds still. Both
# models below predict the same row after each batch.

X = rng.normal(size=(40_000, 6))
y = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(0, 2, len(X))
row, truth = [[1, 1, 1, 0, 0, 0]], 2
averaged = FMRegressor(random_state=0).fit(X[:10_000], y[:10_000])
rates = {
    "learning_rate": averaged.learning_rate_,
    "factor_learning_rate": averaged.factor_learning_rate_,
}
latest = FMRegressor(**rates, random_state=0).fit(X[:10_000], y[:10_000])

_, ax = plt.subplots(figsize=(7, 3.2), layout="constrained")
starts = range(10_000, len(X), 100)
for name, machine in {"latest weights": latest, "averaged weights": averaged}.items():
    served = [machine.partial_fit(X[at : at + 100], y[at : at + 100]).predict(row) for at in starts]
    ax.plot(starts, served, label=name)
ax.axhline(truth, color="black", linestyle=":", label="truth")
ax.set(xlabel="rows learned", ylabel="prediction for one row")
ax.legend(ncols=3)
plt.show()
