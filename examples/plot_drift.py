"""
Forgetting, for data that drifts
================================

Whether a flight from New York is late depends on the season and on the day's weather. A model that
learns the flights of 2013 in time order does better, and stays smaller, if it forgets.
"""

# %%
# One pass in time order
# ----------------------
# The dates are left out, so the model can follow the weather only by changing its weights. With
# ``half_life``, what a row taught counts half as much after that many more rows. Weights that
# nothing renews fade until ``l1`` removes them.

import matplotlib.pyplot as plt
import numpy as np
from _flights import load_flights

from skftrl import FieldHasher, FTRLClassifier, OnlinePipeline

flights, delay = load_flights()
late = delay > 15
fields = ["hour", "carrier", "flight", "tailnum", "origin", "dest"]
chunks = np.array_split(np.arange(len(flights)), 52)  # about a week each

figure, (upper, lower) = plt.subplots(2, sharex=True, figsize=(7, 6), layout="constrained")
for half_life in (None, 100_000, 10_000):
    classifier = FTRLClassifier(learning_rate=1.0, l1=1.0, half_life=half_life, shuffle=False)
    model = OnlinePipeline([("hash", FieldHasher(fields=fields)), ("ftrl", classifier)])
    seen, losses, sizes = [], [], []
    for rows in chunks:
        model.partial_fit(flights.iloc[rows], late[rows])
        seen.append(classifier.t_)
        losses.append(classifier.progressive_loss_)
        sizes.append(classifier.sparsify().coef_.nnz)
    print(f"half_life={half_life}: progressive loss {losses[-1]:.3f}, {sizes[-1]:,} weights")
    upper.plot(seen, losses, label=f"half_life={half_life}")
    lower.plot(seen, sizes)

upper.set(ylabel="progressive log loss so far")
upper.legend()
lower.set(xlabel="flights", ylabel="non-zero weights")
plt.show()

# %%
# The progressive loss scores each flight before the model learns from it, so it needs no held-out
# rows. Here it assumes that a flight's delay is known before the next one leaves. When labels
# arrive later than that, expect a smaller gain, and choose ``half_life`` with the same lag.
