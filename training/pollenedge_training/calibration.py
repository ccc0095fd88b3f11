"""Make a trained network's probabilities mean what they say, and suggest thresholds on them."""

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from pollenedge.support.arrays import Array
from pollenedge_training.evaluation.metrics import balancing_weights
from pollenedge_training.networks.base import Network, last_linear

_TEMPERATURES = (0.25, 4.0)  # a handful of validation particles must not push it further
_LEAST_KEPT = 0.25  # of the particles with a label; a threshold must not silence its taxon


def fit_temperature(log_probabilities: Array, labels: Array) -> float:
    """The divisor of the logits that gives the least loss, with all classes equally common."""
    weights, rows = balancing_weights(labels), np.arange(len(labels))

    def loss(temperature: float) -> float:
        return float(-weights @ log_softmax(log_probabilities / temperature, axis=1)[rows, labels])

    return float(minimize_scalar(loss, bounds=_TEMPERATURES, method="bounded").x)


@torch.no_grad()
def apply_temperature(network: Network, temperature: float) -> None:
    """Fold it into the last layer, so that explanations describe the calibrated network."""
    for parameter in last_linear(network.head).parameters():
        parameter.div_(temperature)


def suggest_threshold(
    probabilities: Array, labels: Array, label: int, precision: float
) -> tuple[float, float | None]:
    """The lowest threshold that reaches `precision`, or else the best; and the precision there."""
    called = np.flatnonzero(probabilities.argmax(axis=1) == label)
    if not len(called):
        return 0.0, None
    called = called[np.argsort(-probabilities[called, label])]
    weights = balancing_weights(labels)[called]
    precisions = np.cumsum(weights * (labels[called] == label)) / np.cumsum(weights)
    precisions[: int(_LEAST_KEPT * len(called))] = -1
    last = np.flatnonzero(precisions >= min(precision, precisions.max()))[-1]
    threshold = 0 if last == len(called) - 1 else probabilities[called[last], label]
    return float(np.floor(threshold * 1000) / 1000), float(precisions[last])
