"""Will a flight arrive over 15 minutes late? skftrl and SGDClassifier, both with their defaults."""

from time import perf_counter

import numpy as np
from _flights import load_flights
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from skftrl import FMClassifier, FTRLClassifier

flights, delay = load_flights()
train, test, y_train, y_test = train_test_split(flights, delay > 15, test_size=0.2, random_state=0)
print(f"{len(train):,} flights from New York in 2013 to learn from, and {len(test):,} held out.\n")

models = {
    "FTRLClassifier()": FTRLClassifier(random_state=0),
    "FTRLClassifier(l1=10)": FTRLClassifier(l1=10, random_state=0),
    "FMClassifier()": FMClassifier(random_state=0),
    'SGDClassifier("log_loss")': SGDClassifier("log_loss", random_state=0),
}
print(f"{'':26}{'log loss':>9}{'AUC':>8}{'non-zero weights':>18}{'seconds':>9}")
for name, model in models.items():
    pipeline = make_pipeline(OneHotEncoder(handle_unknown="ignore"), model)
    X = pipeline[:-1].fit_transform(train)  # apart, so that the time is the learner's own
    start = perf_counter()
    pipeline[-1].fit(X, y_train)
    seconds = perf_counter() - start
    late = pipeline.predict_proba(test)[:, 1]
    n_weights = np.count_nonzero(model.coef_) + np.count_nonzero(getattr(model, "factors_", 0))
    print(
        f"{name:26}{log_loss(y_test, late):9.4f}{roc_auc_score(y_test, late):8.4f}"
        f"{n_weights:18,}{seconds:9.2f}"
    )
