"""A training run on disk: a folder with run.json and the weights."""

import pickle
import zipfile
from pathlib import Path

import msgspec
import numpy as np
import torch
from torch import Tensor

from pollenedge.errors import FileError
from pollenedge.features.recipe import Recipe
from pollenedge.model.manifest import REFERENCE_FILE, ModelClass
from pollenedge.model.reference import Reference
from pollenedge.versioned import new_folder, read_versioned_json, readable_json
from pollenedge_training.networks.base import Network
from pollenedge_training.networks.fusion import FusionSpec

FORMAT_VERSION = 1
RUN_FILE = "run.json"
WEIGHTS_FILE = "weights.pt"


class Run(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int
    classes: list[ModelClass]
    recipe: Recipe
    network: FusionSpec
    simulated: bool
    seed: int
    epochs: int
    particles: dict[str, dict[str, int]]
    """By class, how many frames were accepted, or rejected for each reason."""
    validation_balanced_accuracy: float


def save_run(folder: Path, run: Run, network: Network, reference: Reference) -> None:
    with new_folder(folder) as draft:
        np.savez(draft / REFERENCE_FILE, allow_pickle=False, **reference._asdict())
        torch.save(network.state_dict(), draft / WEIGHTS_FILE)
        (draft / RUN_FILE).write_bytes(readable_json(run))


def load_run(folder: Path) -> tuple[Run, Network, Reference]:
    if not (folder / RUN_FILE).is_file():
        raise FileError(folder, f"not a finished run of `pollenedge train`: it has no {RUN_FILE}")
    run = read_versioned_json(folder / RUN_FILE, Run, FORMAT_VERSION)
    network = run.network.build(len(run.classes))
    set_weights(network, read_weights(folder / WEIGHTS_FILE), folder / WEIGHTS_FILE)
    try:
        reference = Reference(**np.load(folder / REFERENCE_FILE, allow_pickle=False))
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise FileError(folder / REFERENCE_FILE, f"it is damaged: {error}") from None
    return run, network.eval(), reference


def read_weights(path: Path) -> dict[str, Tensor]:
    """Read a state dict. Code in the file is never run."""
    with path.open("rb") as file:
        try:
            weights = torch.load(file, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:
            raise FileError(path, "not a PyTorch state dict, or one that holds code") from None
        except Exception as error:  # a damaged file can raise almost anything
            raise FileError(path, f"not a PyTorch state dict, or damaged: {error!r:.200}") from None
    if not isinstance(weights, dict) or not all(
        isinstance(key, str) and isinstance(value, Tensor) for key, value in weights.items()
    ):
        raise FileError(path, "not a PyTorch state dict: expected only named tensors")
    return weights


def set_weights(network: Network, weights: dict[str, Tensor], path: Path) -> None:
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        cause = " ".join(str(error).split()[6:])
        raise FileError(path, f"the weights do not fit the network: {cause:.300}") from None
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise FileError(path, "some weights are not finite numbers")
