"""
A stream that changes under the model
=====================================

Nothing is decided for good on a stream's first rows. Here a column turns from dollars into cents,
one target is typed a million times too large, and later all targets grow a hundredfold.
"""

# %%
# Each batch is predicted before it is learned
# --------------------------------------------
# The noise in the target is known, so no model can have a lower error than that.

import matplotlib.pyplot as plt
import numpy as np

from skftrl import FTRLRegressor

rng = np.random.default_rng(0)
events = {40: "cents for dollars", 80: "one wild target", 120: "targets times 100"}
model, errors = FTRLRegressor(random_state=0), []
for batch in range(160):
    age, price = rng.normal(40, 12, 500), rng.normal(200, 50, 500)
    growth = 100 if batch >= 120 else 1
    y = growth * (age + price / 5 + rng.normal(0, 3, 500))
    X = np.c_[age, price * (100 if batch >= 40 else 1)]
    if batch:
        errors.append(np.sqrt(np.mean((model.predict(X) - y) ** 2)) / (3 * growth))
    if batch == 80:
        y[0] *= 1e6
    model.partial_fit(X, y)

_, axes = plt.subplots(figsize=(8, 4), layout="constrained")
axes.semilogy(range(1, 160), errors)
for batch, event in events.items():
    axes.axvline(batch, color="gray", linestyle=":")
    axes.text(batch + 1, 0.93, event, transform=axes.get_xaxis_transform())
axes.set(xlabel="batches of 500 rows", ylabel="served error, over the least possible")
plt.show()

# %%
# No model can foresee a change, so the batch that brings one is predicted badly. The column's scale
# and the target's unit then follow, and the weights are learned again. The wild target is clipped.
