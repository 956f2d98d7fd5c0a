"""
A service that predicts now and learns later
============================================

Each request is a dict. The service answers with a probability at once, and learns from the request
when its label arrives.
"""

# %%
# The service
# -----------
# ``fields`` names the keys, because the first request may lack some. Other keys are ignored.
# Any number of threads may predict while one learns.

import pickle
from collections import deque
from threading import Lock
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit
from sklearn.exceptions import NotFittedError

from skftrl import FieldHasher, FTRLClassifier, OnlinePipeline


class Service:
    def __init__(self) -> None:
        hasher = FieldHasher(fields=["site", "device", "visits"], binned=["visits"])
        self.model = OnlinePipeline([("hash", hasher), ("ftrl", FTRLClassifier(random_state=0))])
        self.waiting: dict[int, dict[str, Any]] = {}
        self.learning = Lock()

    def on_request(self, key: int, request: dict[str, Any]) -> float:
        self.waiting[key] = request
        try:
            return self.model.predict_proba([request])[0, 1]
        except NotFittedError:  # no label has arrived yet
            return 0.5

    def on_label(self, key: int, clicked: bool) -> None:
        with self.learning:
            self.model.partial_fit([self.waiting.pop(key)], [clicked], classes=[False, True])


# %%
# Traffic
# -------
# Each label arrives 200 requests late, and some requests do not say what their device is.

rng = np.random.default_rng(0)
site_effect = rng.normal(size=100)
device_effect = {"phone": 0.5, "desktop": -0.5, None: 0.0}

service = Service()
labels: deque[tuple[int, bool]] = deque()
outcomes = []
for key in range(20_000):
    site, visits = int(rng.integers(100)), int(rng.geometric(0.2))
    request: dict[str, Any] = {"site": f"site{site}.example", "visits": visits}
    if rng.random() < 0.8:
        request["device"] = "phone" if rng.random() < 0.6 else "desktop"
    truth = expit(site_effect[site] + device_effect[request.get("device")] - 0.5 * np.log(visits))
    clicked = bool(rng.random() < truth)

    outcomes.append((service.on_request(key, request), truth, clicked))
    labels.append((key, clicked))
    if len(labels) > 200:
        service.on_label(*labels.popleft())

# %%
# The answers approach the best possible
# --------------------------------------

answers, truths, clicks = np.transpose(outcomes)
_, axes = plt.subplots(layout="constrained")
for name, chance in {"the service": answers, "the true probabilities": truths}.items():
    losses = -np.log(np.where(clicks, chance, 1 - chance)).reshape(-1, 1000).mean(axis=1)
    axes.plot(1000 * np.arange(1, len(losses) + 1), losses, label=name)
axes.set(xlabel="requests", ylabel="log loss of the last 1,000")
axes.legend()
plt.show()

# %%
# Saving
# ------
# A pickle of the pipeline can go on learning. A compact copy holds only the non-zero weights, and
# can only predict.

with service.learning:
    saved = pickle.dumps(service.model.compact())
print(pickle.loads(saved).predict_proba([{"site": "site7.example", "device": "phone"}]))
