"""
Factors on the flights
======================

A storm delays the evening flights of one day, and some destinations more than others. A linear
model has one weight for the day and one for the hour. A factorization machine also learns how
each pair of values acts together.
"""

# %%
# With and without factors
# ------------------------
# The rows are split at random, so the test rows come from days that the model has seen.

import matplotlib.pyplot as plt
from _flights import load_flights
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from skftrl import FieldHasher, FMClassifier, FTRLClassifier

flights, delay = load_flights()
X = FieldHasher(2**14).fit_transform(flights)
X_train, X_test, y_train, y_test = train_test_split(X, delay > 15, random_state=0)

linear, machine = FTRLClassifier(random_state=0), FMClassifier(random_state=0)
for model in (linear, machine):
    loss = log_loss(y_test, model.fit(X_train, y_train).predict_proba(X_test))
    print(f"{type(model).__name__}: held-out log loss {loss:.4f}")

# %%
# Shrinkage
# ---------
# ``factor_l2_shrinkage`` narrows the gap between the training loss and the held-out loss. With so
# many rows, little is needed. With too much the factors vanish, and the linear model is left.

shrinkages = [0.002, 0.006, 0.02, 0.06, 0.2]
models = [
    FMClassifier(factor_l2_shrinkage=shrinkage, random_state=0).fit(X_train, y_train)
    for shrinkage in shrinkages
]
_, ax = plt.subplots(figsize=(7, 4.5), layout="constrained")
for name, rows, labels in [("training", X_train, y_train), ("held out", X_test, y_test)]:
    losses = [log_loss(labels, model.predict_proba(rows)) for model in models]
    (line,) = ax.semilogx(shrinkages, losses, marker="o", label=f"factors, {name}")
    baseline = log_loss(labels, linear.predict_proba(rows))
    ax.axhline(baseline, color=line.get_color(), linestyle="--", label=f"linear, {name}")
ax.set(xlabel="factor_l2_shrinkage", ylabel="log loss")
ax.legend()
plt.show()
