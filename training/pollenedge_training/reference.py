"""Fit the statistics by which the station tells that a particle is unlike those of training."""

import numpy as np

from pollenedge.arrays import Array
from pollenedge.model.reference import Reference

_SHRINKAGE = 0.01  # keeps values that hardly vary from dominating the distance
_FAMILIAR_SHARE = 0.99


def fit_reference(embeddings: Array, labels: Array, held_out: Array) -> Reference:
    """Centres and spread come from the training rows, the limit from those `held_out`."""
    points, classes = embeddings[~held_out].astype(np.float64), labels[~held_out]
    means = np.array([points[classes == label].mean(axis=0) for label in np.unique(classes)])
    variances, directions = np.linalg.eigh(np.cov(points - means[classes], rowvar=False, ddof=0))
    whitening = directions / np.sqrt(variances + _SHRINKAGE * variances.mean() + 1e-9)
    unbounded = Reference(
        whitening.astype(np.float32), (means @ whitening).astype(np.float32), np.array(np.inf)
    )
    limit = np.quantile(unbounded.distances(embeddings[held_out]), _FAMILIAR_SHARE)
    return unbounded._replace(limit=np.array(limit))
