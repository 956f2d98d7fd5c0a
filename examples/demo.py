"""Will a flight arrive over 15 minutes late? From a raw table, with nothing tuned."""

from time import perf_counter

from _flights import load_raw_flights
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skftrl import FieldHasher, FMClassifier, FTRLClassifier

flights, delay = load_raw_flights()
train, test, y_train, y_test = train_test_split(flights, delay > 15, test_size=0.2, random_state=0)
print(f"{len(train):,} flights from New York in 2013 to learn from, and {len(test):,} held out.\n")
print(train.head(3).to_string(index=False))
print(f"\nFieldHasher(infer=True) finds {FieldHasher(infer=True).fit(train).kinds_}\n")

# The peers cannot read a timestamp, so they are given its parts.
by_hand = make_column_transformer(
    (StandardScaler(), make_column_selector(dtype_include="number")),
    remainder=OneHotEncoder(handle_unknown="ignore"),
)
parts = [
    table.drop(columns="departure").assign(
        date=table["departure"].dt.date,
        hour=table["departure"].dt.hour.astype(str),
        flight=table["flight"].astype(str),
    )
    for table in (train, test)
]
contenders = {
    "FTRLClassifier()": (FieldHasher(infer=True), FTRLClassifier(random_state=0), train, test),
    "FMClassifier()": (FieldHasher(infer=True), FMClassifier(random_state=0), train, test),
    'SGDClassifier("log_loss")': (by_hand, SGDClassifier("log_loss", random_state=0), *parts),
    "LogisticRegression()": (by_hand, LogisticRegression(max_iter=1000), *parts),
}
print(f"{'':26}{'log loss':>9}{'AUC':>8}{'seconds, table to model':>25}")
for name, (encoder, model, known, held_out) in contenders.items():
    start = perf_counter()
    pipeline = make_pipeline(encoder, model).fit(known, y_train)
    seconds = perf_counter() - start
    late = pipeline.predict_proba(held_out)[:, 1]
    print(
        f"{name:26}{log_loss(y_test, late):9.4f}{roc_auc_score(y_test, late):8.4f}{seconds:25.2f}"
    )
