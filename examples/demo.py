"""Will a flight arrive over 15 minutes late? From a raw table, with nothing tuned."""

from time import perf_counter

from _flights import for_boosting, load_raw_flights
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from skftrl import FieldHasher, FMClassifier, FTRLClassifier, NeuralFMClassifier

flights, delay = load_raw_flights()
train, test, y_train, y_test = train_test_split(flights, delay > 15, test_size=0.2, random_state=0)
print(f"{len(train):,} flights from New York in 2013 to learn from, and {len(test):,} held out.\n")
print(train.head(3).to_string(index=False))
print(f"\nFieldHasher(infer=True) finds {FieldHasher(infer=True).fit(train).kinds_}")
print("For boosting, the timestamp is split by hand, and names become their mean target.\n")

contenders = [
    (FieldHasher(infer=True), FTRLClassifier()),
    (FieldHasher(infer=True), FMClassifier()),
    (FieldHasher(infer=True), NeuralFMClassifier()),
    (for_boosting(), HistGradientBoostingClassifier()),
    (for_boosting(), HistGradientBoostingClassifier(max_iter=1000)),  # it stops early
]
print(f"{'':46}{'log loss':>9}{'AUC':>8}{'seconds, on one thread':>24}")
for encoder, model in contenders:
    name, start = repr(model), perf_counter()
    with threadpool_limits(1):
        pipeline = make_pipeline(encoder, model.set_params(random_state=0)).fit(train, y_train)
    seconds = perf_counter() - start
    late = pipeline.predict_proba(test)[:, 1]
    print(
        f"{name:46}{log_loss(y_test, late):9.4f}{roc_auc_score(y_test, late):8.4f}{seconds:24.2f}"
    )
