"""
Which model to choose
=====================

A linear model adds up one effect for each field. A factorization machine also learns how pairs of
values act together, and NeuralFM puts a small network above those pairs. Here each learns from raw
tables of flights with its defaults, beside scikit-learn's gradient boosting.
"""

# %%
# Four models, on more and more rows
# ----------------------------------
# Boosting cannot read timestamps or thousands of names, so its table is prepared by hand.

from time import perf_counter

import matplotlib.pyplot as plt
from _flights import for_boosting, load_raw_flights
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from skftrl import FieldHasher, FMClassifier, FTRLClassifier, NeuralFMClassifier

flights, delay = load_raw_flights()
train, test, y_train, y_test = train_test_split(flights, delay > 15, test_size=0.1, random_state=0)
boosting = HistGradientBoostingClassifier(max_iter=500, early_stopping=True, random_state=0)
models = [
    make_pipeline(FieldHasher(infer=True), FTRLClassifier(random_state=0)),
    make_pipeline(FieldHasher(infer=True), FMClassifier(random_state=0)),
    make_pipeline(FieldHasher(infer=True), NeuralFMClassifier(random_state=0)),
    make_pipeline(for_boosting(), boosting),
]
sizes = [2500, 10_000, 40_000, 160_000]

_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for model in models:
    losses, seconds = [], []
    for size in sizes:
        start = perf_counter()
        model.fit(train[:size], y_train[:size])
        seconds.append(perf_counter() - start)
        losses.append(log_loss(y_test, model.predict_proba(test)))
    left.semilogx(sizes, losses, "o-", label=type(model[-1]).__name__)
    right.loglog(sizes, seconds, "o-")
left.set(xlabel="flights learned from", ylabel="held-out log loss")
right.set(xlabel="flights learned from", ylabel="seconds, table to model")
left.legend()
plt.show()

# %%
# On few rows there is little to choose between them, and the linear model is the quickest. It takes
# many rows to learn that one day's storm delayed only its evening flights.
