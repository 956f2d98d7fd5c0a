"""
Schedules and their effect
==========================

A schedule multiplies every step by a factor that depends on time. This example draws some, and
then uses them to predict which flights arrive more than 15 minutes late.
"""

# %%
# The curves
# ----------
# A string stands for a schedule with its defaults. ``"cosine"`` and ``"polynomial"`` last as long
# as the fit.

import matplotlib.pyplot as plt
from _flights import load_flights
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from skftrl import FieldHasher, FTRLClassifier
from skftrl.plotting import plot_progress, plot_schedule
from skftrl.schedules import Schedule, WarmupSchedule

flights, delay = load_flights()
X = FieldHasher(2**14).fit_transform(flights)
X_train, X_test, y_train, y_test = train_test_split(X, delay > 15, random_state=0)

schedules: list[str | Schedule] = ["constant", "inverse", "exponential", "step", "polynomial"]
schedules += ["cosine", WarmupSchedule(20_000, then="cosine")]
_, ax = plt.subplots(figsize=(7, 5), layout="constrained")
for schedule in schedules:
    plot_schedule(schedule, len(y_train), ax=ax)
ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.12), ncols=3)
plt.show()

# %%
# One pass with each
# ------------------
# FTRL's steps shrink by themselves, so at a good rate a schedule changes little. Decay makes a
# rate that is too high less harmful, and one that is too low more so.

rates = [0.03, 0.1, 0.3, 1, 3]
_, ax = plt.subplots(figsize=(7, 5), layout="constrained")
for schedule in schedules:
    losses = []
    for rate in rates:
        model = FTRLClassifier(learning_rate=rate, schedule=schedule, max_iter=1, random_state=0)
        losses.append(log_loss(y_test, model.fit(X_train, y_train).predict_proba(X_test)))
    ax.semilogx(rates, losses, marker="o", label=str(schedule))
ax.set(xlabel="learning_rate", ylabel="held-out log loss")
ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.12), ncols=3)
plt.show()

# %%
# Watching a pass
# ---------------
# Every model records its loss on each row just before it learned that row.

model = FTRLClassifier(schedule="cosine", max_iter=1, random_state=0).fit(X_train, y_train)
plot_progress(model)
plt.show()
