"""
A raw table in one line
=======================

The flights' table has a timestamp, numbers and names. With ``infer=True`` the hasher gives each
column a kind, and the model learns from the table as it is.
"""

# %%
# The kinds, and the model
# ------------------------
# The flight's number is an id, though it looks like a quantity. So it is named in ``categorical``.

import matplotlib.pyplot as plt
from _flights import load_raw_flights
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from skftrl import FieldHasher, FTRLClassifier, OnlinePipeline
from skftrl.plotting import plot_contributions, plot_effect

flights, delay = load_raw_flights()
train, test, y_train, y_test = train_test_split(flights, delay > 15, random_state=0)

hasher = FieldHasher(infer=True, categorical=["flight"])
model = OnlinePipeline([("hash", hasher), ("model", FTRLClassifier(random_state=0))])
model.fit(train, y_train)
print(hasher.kinds_)
print(f"held-out AUC {roc_auc_score(y_test, model.decision_function(test)):.3f}")

# %%
# What it has learned
# -------------------
# The time of departure matters most. Delays build up through each day, and some weeks are far
# worse than others. A field's curve shows only what the other fields have left for it to explain.

figure = plt.figure(figsize=(11, 6), layout="constrained")
left, right = figure.subfigures(1, 2, width_ratios=[2, 3])
top, bottom = left.subplots(2, height_ratios=[2, 3])
plot_contributions(hasher, model, test, ax=top)
plot_effect(hasher, model, test, "carrier", ax=bottom)
plot_effect(hasher, model, test, "departure", ax=right.subplots())
left.suptitle("What makes a flight late?", fontweight="bold")
right.suptitle("What the model has learned from one timestamp", fontweight="bold")
plt.show()
