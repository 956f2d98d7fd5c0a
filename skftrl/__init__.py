"""FTRL-Proximal online learning as scikit-learn estimators."""

from . import schedules, spaces
from ._classifier import FTRLClassifier
from ._fm import FMClassifier, FMRegressor
from ._hashing import FieldHasher
from ._neural import NeuralFMClassifier, NeuralFMRegressor
from ._pipeline import OnlinePipeline
from ._regressor import FTRLRegressor
from ._search import ProgressiveSearch
from ._streaming.stream import fit_stream
from ._utils.show_versions import show_versions
from ._version import __version__

__all__ = [
    "FMClassifier",
    "FMRegressor",
    "FTRLClassifier",
    "FTRLRegressor",
    "FieldHasher",
    "NeuralFMClassifier",
    "NeuralFMRegressor",
    "OnlinePipeline",
    "ProgressiveSearch",
    "__version__",
    "fit_stream",
    "schedules",
    "show_versions",
    "spaces",
]
