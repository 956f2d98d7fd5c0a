"""
Exploring by uncertainty
========================

A model that chooses ads learns only about those that it shows. If it always shows its favourite, it
may never find a better one, and if it tries ads at random, it keeps trying the bad ones.
``predict_uncertainty`` lets it try those that it knows little about.
"""

# %%
# A made-up audience
# ------------------
# There are 100 ads and 5 sites. Each ad has an appeal of its own, which varies from site to site.
# Since the true chances are known, we can count the clicks lost against always showing the best ad.

from collections.abc import Callable

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit

from skftrl import FieldHasher, FTRLClassifier

N_ADS, N_SITES = 100, 5
N_BATCHES, BATCH_SIZE = 500, 200

pairs = [{"site": site, "ad": ad} for site in range(N_SITES) for ad in range(N_ADS)]
X = FieldHasher(2**16, interactions=[("site", "ad")]).fit_transform(pairs)

Policy = Callable[[FTRLClassifier, np.ndarray, np.random.Generator], np.ndarray]


def lost_clicks(choose: Policy, seed: int) -> np.ndarray:
    """Choose an ad for each visitor of a batch, learn from their clicks, and go on."""
    rng = np.random.default_rng(seed)
    chances = expit(-3 + rng.normal(0, 0.7, N_ADS) + rng.normal(0, 0.3, (N_SITES, N_ADS)))
    model = FTRLClassifier(random_state=seed)
    lost = np.zeros(N_BATCHES)
    for batch in range(N_BATCHES):
        sites = rng.integers(N_SITES, size=BATCH_SIZE)
        ads = choose(model, sites, rng) if batch else rng.integers(N_ADS, size=BATCH_SIZE)
        clicked = rng.random(BATCH_SIZE) < chances[sites, ads]
        model.partial_fit(X[sites * N_ADS + ads], clicked, classes=[False, True])
        lost[batch] = np.sum(chances.max(axis=1)[sites] - chances[sites, ads])
    return lost.cumsum()


# %%
# Three ways to choose
# --------------------
# The greedy way shows the ad with the highest margin. The random way does so too, except for a
# fixed share of the visitors. The third adds noise to each margin, in proportion to its
# uncertainty, which shrinks for the ads that have been shown.


def at_random(share: float) -> Policy:
    def choose(model: FTRLClassifier, sites: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        favourites = model.decision_function(X).reshape(N_SITES, N_ADS).argmax(axis=1)[sites]
        explores = rng.random(len(sites)) < share
        return np.where(explores, rng.integers(N_ADS, size=len(sites)), favourites)

    return choose


def by_uncertainty(
    model: FTRLClassifier, sites: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    margins = model.decision_function(X).reshape(N_SITES, N_ADS)[sites]
    uncertainty = model.predict_uncertainty(X).reshape(N_SITES, N_ADS)[sites]
    return np.argmax(margins + 0.5 * uncertainty * rng.normal(size=margins.shape), axis=1)


policies = {
    "greedy": at_random(0),
    **{f"{share:.0%} at random": at_random(share) for share in (0.02, 0.05, 0.1, 0.2)},
    "by uncertainty": by_uncertainty,
}

figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
for name, policy in policies.items():
    lost = np.mean([lost_clicks(policy, seed) for seed in range(5)], axis=0)
    print(f"{name}: {lost[-1]:,.0f} clicks lost")
    axes.plot(BATCH_SIZE * np.arange(1, N_BATCHES + 1), lost, label=name)
axes.set(xlabel="ads shown", ylabel="clicks lost, mean of five audiences")
axes.legend()
plt.show()

# %%
# The uncertainty is a score for ranking and exploring, not a confidence interval. The 0.5 says how
# boldly to explore: raise it if ads differ much, or if they will be shown for a long time.
