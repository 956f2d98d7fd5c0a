"""
A grid over schedules and initial weights
=========================================

Schedules and ``init`` schemes are ordinary parameters, so ``GridSearchCV`` searches them, inside
a Pipeline too. The data here is dense and narrow, scikit-learn's digits, as on wide data every
named ``init`` is close to zero.
"""

# %%
# The search
# ----------
# A grid may mix strings and objects. ``Space`` spreads the objects over a range. The rate is
# fixed, as ``"auto"`` might choose another for each candidate and so hide their differences. The
# scaler takes the place of ``standardize``.

import matplotlib.pyplot as plt
import pandas as pd
from scipy.stats import loguniform
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler

from skftrl import FTRLClassifier
from skftrl.schedules import InverseSchedule
from skftrl.spaces import Space

X, y = load_digits(return_X_y=True)
classifier = FTRLClassifier(learning_rate=2.0, standardize=False, random_state=0)
pipeline = Pipeline([("scale", MaxAbsScaler()), ("ftrl", classifier)])
inverse = Space(InverseSchedule, gamma=loguniform(1e-3, 1e-1)).grid(3)
grid = {
    "ftrl__init": ["zeros", "uniform", "vi", "size"],
    "ftrl__schedule": ["constant", "cosine", "polynomial", *inverse],
}
folds = StratifiedKFold(3, shuffle=True, random_state=0)
search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=folds).fit(X, y)
print(search.best_params_)

# %%
# The losses
# ----------
# At this high rate some decay helps, and too much ends the learning early. A linear model's loss
# is convex, so a random start has no symmetry to break, and changes little.

results = pd.DataFrame(search.cv_results_)
results["schedule"] = [
    schedule if isinstance(schedule, str) else f"inverse, gamma={schedule.gamma:.2g}"
    for schedule in results["param_ftrl__schedule"]
]
losses = -results.pivot_table("mean_test_score", "schedule", "param_ftrl__init", sort=False)

_, ax = plt.subplots(figsize=(7, 4), layout="constrained")
ax.imshow(losses, cmap="Blues", aspect="auto", alpha=0.6)
for row, values in enumerate(losses.to_numpy()):
    for column, loss in enumerate(values):
        ax.text(column, row, f"{loss:.3f}", ha="center", va="center")
ax.set_xticks(range(losses.shape[1]), losses.columns)
ax.set_yticks(range(losses.shape[0]), losses.index)
ax.set(xlabel="init", ylabel="schedule", title="Cross-validated log loss")
plt.show()
