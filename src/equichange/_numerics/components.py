"""Principal components of samples."""

import numpy as np

_MOST_VARIABLE = 2000


def principal_components(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return samples × 2 and each component's share of the variance, from the most variable of genes × samples.

    A missing value counts as its gene's mean.
    """
    centred = np.nan_to_num(values - np.nanmean(values, axis=1, keepdims=True))
    centred = centred[np.argsort(-np.vecdot(centred, centred), kind="stable")[:_MOST_VARIABLE]]
    _, sizes, directions = np.linalg.svd(np.pad(centred, ((0, 2), (0, 0))), full_matrices=False)
    scores = (directions[:2] * sizes[:2, None]).T
    # Either sign is a solution, so the sample farthest out is put on the positive side.
    scores *= np.sign(scores[np.abs(scores).argmax(axis=0), [0, 1]])
    return scores, sizes[:2] ** 2 / (np.sum(sizes**2) or 1)
