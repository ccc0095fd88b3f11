"""Make a bundle from a run or a published checkpoint, checking it against torch first."""

import hashlib
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pollenedge.arrays import Array, Inputs
from pollenedge.features.extract import extract_features
from pollenedge.features.recipe import PUBLISHED_RECIPE, Recipe
from pollenedge.frames.raw import parse_frames
from pollenedge.model.bundle import load_bundle
from pollenedge.model.manifest import (
    CLASSIFIER_FILE,
    FORMAT_VERSION,
    MANIFEST_FILE,
    PROBES_FILE,
    REFERENCE_FILE,
    Manifest,
    ModelClass,
    Provenance,
)
from pollenedge.model.reference import Reference
from pollenedge.simulator.instrument import Simulator
from pollenedge.versioned import new_folder, readable_json
from pollenedge_export.checks import check_classifier, check_gradients
from pollenedge_export.graphs import build_graphs
from pollenedge_training.classes import mark_pollen
from pollenedge_training.networks.base import Network
from pollenedge_training.published import load_checkpoint, read_class_list
from pollenedge_training.runs import WEIGHTS_FILE, load_run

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
    run, network, reference = load_run(folder)
    weights = _sha256((folder / WEIGHTS_FILE).read_bytes())
    provenance = Provenance(run.simulated, "pollenedge train", weights)
    name = name or folder.resolve().name
    return write_bundle(out, network, name, run.classes, run.recipe, provenance, reference)


def write_bundle(
    out: Path,
    network: Network,
    name: str,
    classes: list[ModelClass],
    recipe: Recipe,
    provenance: Provenance,
    reference: Reference | None = None,
) -> Manifest:
    with new_folder(out) as draft:
        files, inputs = build_graphs(network.eval()), _test_inputs(recipe)
        check_classifier(files[CLASSIFIER_FILE], network, inputs)
        probes = {key: array[:_PROBES] for key, array in inputs.items()}
        names = np.array([entry.name for entry in classes])
        files[PROBES_FILE] = _npz(classes=names, probabilities=network.predict(probes), **probes)
        if reference:
            files[REFERENCE_FILE] = _npz(**reference._asdict())
        checksums = {file: _sha256(content) for file, content in files.items()}
        manifest = Manifest(FORMAT_VERSION, name, classes, recipe, provenance, checksums)
        for file, content in {**files, MANIFEST_FILE: readable_json(manifest)}.items():
            (draft / file).write_bytes(content)
        check_gradients(load_bundle(draft), network, probes)
    return manifest


def _test_inputs(recipe: Recipe) -> Inputs:
    frames = next(parse_frames(Simulator().air(0, dust=0, pollen=1000)))
    return extract_features(frames, recipe).inputs


def _npz(**arrays: Array) -> bytes:
    archive = io.BytesIO()
    np.savez_compressed(archive, allow_pickle=False, **arrays)
    return archive.getvalue()


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
