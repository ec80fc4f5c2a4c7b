"""The linear model's products. Its results are compared with limma's in `tests/fit`."""

import numpy as np

from equichange._numerics.model.linear import _row_products


def test_a_model_without_columns_reads_no_unset_memory():
    rows = np.ndarray((30, 0), buffer=np.full(1, np.nan), strides=(0, 0))
    matrices = np.ndarray((30, 0, 1), buffer=np.zeros(1), strides=(8, 8, 8))
    np.testing.assert_array_equal(_row_products(rows, matrices), np.zeros((30, 1)))
