"""Reasons to doubt a label. They depend on the particle, the model and the settings alone."""

from functools import cache

import numpy as np

from pollenedge.arrays import Array
from pollenedge.model.bundle import Prediction
from pollenedge.settings import Flagging

FLAGS = (
    "low_confidence",
    "close_second",
    "uncertain",
    "unfamiliar",
    "out_of_season",
    "clipped",
    "watched",
)
"""Stored as bits in this order, so new ones go last."""


def find_flags(
    prediction: Prediction, clipped: Array, in_season: Array, watched: Array, limits: Flagging
) -> Array:
    """The flags of each accepted particle, as bits."""
    second, first = np.sort(prediction.probabilities, axis=1)[:, -2:].T
    raised = {
        "low_confidence": first < limits.low_confidence,
        "close_second": first - second < limits.close_second,
        "uncertain": prediction.epistemic > limits.uncertainty,
        "unfamiliar": prediction.unfamiliar,
        "out_of_season": ~in_season,
        "clipped": clipped,
        "watched": watched,
    }
    return np.asarray((1 << np.arange(len(FLAGS))) @ np.array([raised[name] for name in FLAGS]))


@cache
def flag_names(bits: int) -> tuple[str, ...]:
    return tuple(name for place, name in enumerate(FLAGS) if bits >> place & 1)
