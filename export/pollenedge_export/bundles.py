"""Make a bundle from a run or a published checkpoint, checking it against torch first."""

import hashlib
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pollenedge.arrays import Inputs
from pollenedge.errors import PollenedgeError
from pollenedge.features.extract import extract_features
from pollenedge.features.recipe import PUBLISHED_RECIPE, Recipe
from pollenedge.frames.raw import parse_frames
from pollenedge.model.bundle import PROBE_TOLERANCE, load_bundle
from pollenedge.model.manifest import (
    CLASSIFIER_FILE,
    FORMAT_VERSION,
    MANIFEST_FILE,
    PROBES_FILE,
    Manifest,
    ModelClass,
    Provenance,
)
from pollenedge.model.runtime import Graph
from pollenedge.simulator.instrument import Simulator
from pollenedge.versioned import new_folder, readable_json
from pollenedge_export.graphs import classifier_graph
from pollenedge_training.classes import mark_pollen
from pollenedge_training.networks.base import Network
from pollenedge_training.published import load_checkpoint, read_class_list
from pollenedge_training.runs import WEIGHTS_FILE, load_run

_BATCH_SIZES = (1, 2, 7, 16, 67)
_PROBES = 4


def import_checkpoint(
    checkpoint: Path, class_list: Path, out: Path, name: str = "", not_pollen: Sequence[str] = ()
) -> Manifest:
    network, count = load_checkpoint(checkpoint)
    classes = mark_pollen(read_class_list(class_list, count), not_pollen)
    provenance = Provenance(False, "published checkpoint", _sha256(checkpoint.read_bytes()))
    return write_bundle(
        out, network, name or checkpoint.stem, classes, PUBLISHED_RECIPE, provenance
    )


def export_run(folder: Path, out: Path, name: str = "") -> Manifest:
    run, network = load_run(folder)
    weights = _sha256((folder / WEIGHTS_FILE).read_bytes())
    provenance = Provenance(run.simulated, "pollenedge train", weights)
    name = name or folder.resolve().name
    return write_bundle(out, network, name, run.classes, run.recipe, provenance)


def write_bundle(
    out: Path,
    network: Network,
    name: str,
    classes: list[ModelClass],
    recipe: Recipe,
    provenance: Provenance,
) -> Manifest:
    with new_folder(out) as draft:
        classifier, inputs = classifier_graph(network.eval()), _test_inputs(recipe)
        check_against_torch(classifier, network, inputs)
        files = {CLASSIFIER_FILE: classifier, PROBES_FILE: _probes(network, classes, inputs)}
        checksums = {file: _sha256(content) for file, content in files.items()}
        manifest = Manifest(FORMAT_VERSION, name, classes, recipe, provenance, checksums)
        for file, content in {**files, MANIFEST_FILE: readable_json(manifest)}.items():
            (draft / file).write_bytes(content)
        load_bundle(draft)
    return manifest


def check_against_torch(classifier: bytes, network: Network, inputs: Inputs) -> None:
    graph = Graph(classifier)
    for size in _BATCH_SIZES:
        batch = {name: array[-size:] for name, array in inputs.items()}
        difference = np.abs(np.exp(graph.run(batch)["log_probabilities"]) - network.predict(batch))
        if not difference.max() <= PROBE_TOLERANCE:
            raise PollenedgeError(
                f"ONNX and torch differ by {difference.max():.2g} on a batch of {size}; "
                "no bundle was written"
            )


def _test_inputs(recipe: Recipe) -> Inputs:
    frames = next(parse_frames(Simulator().air(0, dust=0, pollen=1000)))
    return extract_features(frames, recipe).inputs


def _probes(network: Network, classes: list[ModelClass], inputs: Inputs) -> bytes:
    probes, archive = {name: array[:_PROBES] for name, array in inputs.items()}, io.BytesIO()
    names = np.array([entry.name for entry in classes])
    probabilities = network.predict(probes)
    np.savez_compressed(
        archive, allow_pickle=False, classes=names, probabilities=probabilities, **probes
    )
    return archive.getvalue()


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
