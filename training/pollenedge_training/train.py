"""Train the fusion network on a labelled folder."""

import copy
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch

from pollenedge.arrays import Array
from pollenedge.features.recipe import Recipe
from pollenedge.versioned import check_free
from pollenedge_training.classes import mark_pollen
from pollenedge_training.dataset import LabelledSet, hold_out, read_labelled
from pollenedge_training.networks.base import Network
from pollenedge_training.networks.fusion import FusionSpec
from pollenedge_training.reference import fit_reference
from pollenedge_training.runs import FORMAT_VERSION, Run, save_run

_VALIDATION_SHARE = 0.15
_BATCH = 64
_PEAK_LEARNING_RATE = 4e-3


def train(
    folder: Path,
    out: Path,
    spec: FusionSpec,
    *,
    epochs: int,
    seed: int,
    not_pollen: Sequence[str],
    tell: Callable[[str], None],
) -> Run:
    check_free(out)
    recipe = Recipe()
    data = read_labelled(folder, recipe, tell)
    classes = mark_pollen(data.classes, not_pollen)
    for name, counts in data.statuses.items():
        tell(f"{name}: {counts['accepted']} of {counts.total()} particles pass the filter")
    torch.manual_seed(seed)
    network = spec.build(len(classes))
    rng = np.random.default_rng(seed)
    held = hold_out(data, _VALIDATION_SHARE, rng)
    accuracy = _fit(network, data, held, epochs, rng, tell)
    run = Run(
        format_version=FORMAT_VERSION,
        classes=classes,
        recipe=recipe,
        network=spec,
        simulated=data.simulated,
        seed=seed,
        epochs=epochs,
        particles={name: dict(counts) for name, counts in data.statuses.items()},
        validation_balanced_accuracy=accuracy,
    )
    save_run(out, run, network, fit_reference(network.embeddings(data.inputs), data.labels, held))
    return run


def _fit(
    network: Network,
    data: LabelledSet,
    held: Array,
    epochs: int,
    rng: np.random.Generator,
    tell: Callable[[str], None],
) -> float:
    """Leave the network with the weights of its best epoch, and return their accuracy."""
    validation = {name: array[held] for name, array in data.inputs.items()}
    rows = np.flatnonzero(~held)
    chance = 1 / np.bincount(data.labels[rows])[data.labels[rows]]  # every class equally often
    steps = -(-len(rows) // _BATCH)
    optimiser = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _PEAK_LEARNING_RATE, epochs * steps)
    best, best_weights = -1.0, network.state_dict()
    kind = "simulated particles" if data.simulated else "held-out particles"
    for epoch in range(1, epochs + 1):
        network.train()
        for batch in rng.choice(rows, (steps, _BATCH), p=chance / chance.sum()):
            outputs = network(*network.tensors(data.inputs, batch))
            optimiser.zero_grad()
            torch.nn.functional.nll_loss(outputs, torch.tensor(data.labels[batch])).backward()
            optimiser.step()
            schedule.step()
        accuracy = _balanced_accuracy(network.predict(validation).argmax(1), data.labels[held])
        tell(f"epoch {epoch} of {epochs}: balanced accuracy {accuracy:.1%} on {kind}")
        if accuracy > best:
            best, best_weights = accuracy, copy.deepcopy(network.state_dict())
    network.load_state_dict(best_weights)
    return best


def _balanced_accuracy(predicted: Array, labels: Array) -> float:
    return float((np.bincount(labels, predicted == labels) / np.bincount(labels)).mean())
