"""The type of the sparse results that users get."""

from typing import Any

import scipy.sparse as sp
from sklearn import get_config


def as_configured(matrix: sp.csr_matrix) -> Any:
    """The matrix, as a sparse array if scikit-learn's `sparse_interface` asks for those."""
    return sp.csr_array(matrix) if get_config().get("sparse_interface") == "sparray" else matrix
