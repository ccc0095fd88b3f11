"""What the training particles looked like to the network, to tell when one is unlike them."""

from typing import NamedTuple

import numpy as np

from pollenedge.arrays import Array


class Reference(NamedTuple):
    whitening: Array
    """(embedding, embedding): scales away the spread within classes."""
    centres: Array
    """(classes, embedding), whitened."""
    limit: Array
    """The squared distance that almost no held-out training particle exceeded."""

    def distances(self, embeddings: Array) -> Array:
        """Squared Mahalanobis distance to the nearest class."""
        points = embeddings @ self.whitening
        across = (self.centres**2).sum(axis=1) - 2 * points @ self.centres.T
        return np.asarray((points**2).sum(axis=1) + across.min(axis=1))
