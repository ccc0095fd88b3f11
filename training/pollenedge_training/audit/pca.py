"""Principal components whose signs do not depend on the run, and plain correlation."""

import numpy as np
from scipy.stats import rankdata

from pollenedge.support.arrays import Array


def principal_components(rows: Array, most: int) -> tuple[Array, Array]:
    """Up to `most` loadings, (components, values), and the share of variance of each."""
    _, strengths, loadings = np.linalg.svd(rows - rows.mean(axis=0, dtype=np.float64), False)
    kept = np.flatnonzero(strengths > 1e-6 * strengths[0])[:most]
    # A component is as valid negated. Turn each so that its large loadings are mostly positive.
    signs = np.where((loadings[kept] ** 3).sum(axis=1, keepdims=True) < 0, -1, 1)
    return loadings[kept] * signs, strengths[kept] ** 2 / max((strengths**2).sum(), 1e-300)


def correlation(first: Array, second: Array, *, ranked: bool = False) -> float | None:
    """Pearson's, or Spearman's if `ranked`. None where it means nothing."""
    if len(first) < 3 or not np.ptp(first) or not np.ptp(second):
        return None
    pair = (rankdata(first), rankdata(second)) if ranked else (first, second)
    return float(np.corrcoef(*pair)[0, 1])
