"""
A click log larger than memory
==============================

Read a log in chunks, cross two of its fields, and learn from only a part of the rows without a
click. No more than two chunks are in memory at a time, however long the file is.
"""

# %%
# A log to learn from
# -------------------
# Clicks are rare, and depend on the site, the ad, and how well the two go together.

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.calibration import CalibrationDisplay
from sklearn.metrics import log_loss

from skftrl import FieldHasher, FTRLClassifier, OnlinePipeline, fit_stream

rng = np.random.default_rng(0)
site_effect, ad_effect = rng.normal(0, 0.5, size=(2, 30))
match_effect = rng.normal(0, 0.8, size=(30, 30))


def impressions(n_rows: int) -> pd.DataFrame:
    site, ad = rng.integers(30, size=(2, n_rows))
    views = rng.geometric(0.1, n_rows)
    margin = -3 + site_effect[site] + ad_effect[ad] + match_effect[site, ad] - 0.3 * np.log(views)
    clicked = (rng.random(n_rows) < expit(margin)).astype(int)
    return pd.DataFrame({"site": site, "ad": ad, "views": views, "clicked": clicked})


directory = TemporaryDirectory()
log = Path(directory.name, "clicks.csv")
impressions(500_000).to_csv(log, index=False)
test = impressions(100_000)

# %%
# Chunks, with the negatives sampled
# ----------------------------------
# Keeping a share ``r`` of the rows without a click multiplies the odds of a click by ``1 / r``.
# Training with ``offset=-log(r)`` accounts for that, so the model predicts the true rate when the
# offset is left out.
#
# Ids are read as text, or pandas might take ``7e091613`` for a number. The sampling is seeded, so
# that a run which resumes from a checkpoint sees the same rows. For Parquet, loop over
# ``pyarrow.parquet.ParquetFile(path).iter_batches()``.

RATE = 0.2


def batches(offset: float) -> Iterator[tuple[pd.DataFrame, np.ndarray, dict[str, np.ndarray]]]:
    sampler = np.random.default_rng(1)
    with pd.read_csv(log, dtype=str, keep_default_na=False, chunksize=100_000) as chunks:
        for chunk in chunks:
            clicked = (chunk["clicked"] == "1").to_numpy()
            kept = clicked | (sampler.random(len(chunk)) < RATE)
            yield chunk[kept], clicked[kept], {"offset": np.full(kept.sum(), offset)}


def train(interactions: list[tuple[str, str]], offset: float) -> OnlinePipeline:
    hasher = FieldHasher(
        fields=["site", "ad", "views"], binned=["views"], interactions=interactions
    )
    model = OnlinePipeline([("hash", hasher), ("ftrl", FTRLClassifier(random_state=0))])
    return fit_stream(model, batches(offset), checkpoint=Path(directory.name, "run.checkpoint"))


models = {
    "cross and offset": train([("site", "ad")], -np.log(RATE)),
    "no cross": train([], -np.log(RATE)),
    "no offset": train([("site", "ad")], 0.0),
}
directory.cleanup()

# %%
# The cross lowers the loss, and the offset keeps the probabilities true
# ----------------------------------------------------------------------

_, axes = plt.subplots(layout="constrained")
for name, model in models.items():
    chance = model.predict_proba(test)[:, 1]
    print(f"{name:17} log loss {log_loss(test['clicked'], chance):.4f}, mean {chance.mean():.4f}")
    CalibrationDisplay.from_predictions(
        test["clicked"], chance, n_bins=15, strategy="quantile", name=name, ax=axes
    )
print(f"The true rate of clicks is {test['clicked'].mean():.4f}")
axes.set(xscale="log", yscale="log", xlabel="predicted rate of clicks", ylabel="observed rate")
plt.show()

# %%
# The largest weights
# -------------------

model = models["cross and offset"]
print(pd.DataFrame(model["hash"].explain(model, test)).nlargest(5, "weight"))
