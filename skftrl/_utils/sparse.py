"""The type of the sparse results that users get. Inside, skftrl uses only sparse arrays."""

import scipy.sparse as sp
from sklearn import get_config

from .types import Sparse


def as_configured(matrix: Sparse) -> Sparse:
    """As a CSR matrix, or as a CSR array if scikit-learn's `sparse_interface` asks for those."""
    kind = sp.csr_array if get_config().get("sparse_interface") == "sparray" else sp.csr_matrix
    return matrix if type(matrix) is kind else kind(matrix)
