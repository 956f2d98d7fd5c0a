"""
Trading loss for size along an L1 path
======================================

``ProgressiveSearch`` trains a whole grid in one pass. Here it shows how many weights it takes to
predict which flights arrive more than 15 minutes late.
"""

# %%
# 48 candidates, one pass
# -----------------------

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from _flights import load_flights
from sklearn.compose import make_column_transformer
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import OneHotEncoder

from skftrl import FTRLClassifier, ProgressiveSearch
from skftrl.plotting import plot_search, plot_weights

flights, delay = load_flights()
encoder = make_column_transformer(
    (OneHotEncoder(dtype=np.float32), flights.columns), verbose_feature_names_out=False
)
X = encoder.fit_transform(flights)
X_train, X_test, y_train, y_test = train_test_split(X, delay > 15, random_state=0)

grid = {"l1": np.geomspace(0.1, 200, 16), "learning_rate": [0.1, 0.3, 1.0]}
search = ProgressiveSearch(FTRLClassifier(max_iter=1, random_state=0), grid).fit(X_train, y_train)
plot_search(search)
plt.show()

# %%
# The smallest model within 1% of the best
# ----------------------------------------
# The search saw no held-out rows. They serve here only to check its choice.

results = pd.DataFrame(search.results_)
close = results[results["progressive_loss"] <= 1.01 * search.best_loss_]
params = close.loc[close["n_nonzero"].idxmin(), "params"]
small = FTRLClassifier(max_iter=1, random_state=0, **params).fit(X_train, y_train)

for name, model in [("best", search.best_estimator_), ("small", small)]:
    loss, size = log_loss(y_test, model.predict_proba(X_test)), np.count_nonzero(model.coef_)
    print(f"{name}: l1={model.l1:.2g}, {size:,} weights, held-out log loss {loss:.4f}")

# %%
# Its largest weights
# -------------------
# A date is written as ``100 * month + day``.

plot_weights(small, encoder.get_feature_names_out(), top=15)
plt.show()
