"""Captum's Integrated Gradients: the reference for the station's own."""

import numpy as np
from captum.attr import IntegratedGradients

from pollenedge.support.arrays import Inputs
from pollenedge_training.networks.base import Network


def captum_attributions(network: Network, particle: Inputs, target: int, steps: int) -> Inputs:
    """Of the target's log-probability from an all-zero baseline, for a particle of one row."""
    method = IntegratedGradients(network.eval())
    attributions = method.attribute(network.tensors(particle), target=target, n_steps=steps)
    rows = (attribution[0].detach().numpy() for attribution in attributions)
    return dict(zip(network.input_names, rows, strict=True))


def relative_difference(attributions: Inputs, reference: Inputs) -> float:
    """The L1 distance over all inputs, as a share of the reference's L1 norm."""
    distance = sum(np.abs(attributions[name] - array).sum() for name, array in reference.items())
    return float(distance / max(sum(np.abs(array).sum() for array in reference.values()), 1e-12))
