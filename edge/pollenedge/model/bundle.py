"""Load a bundle, and refuse one that is damaged, too new or computes wrongly on this machine."""

import hashlib
import io
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from pollenedge.arrays import Array, Inputs
from pollenedge.errors import FileError
from pollenedge.model.manifest import (
    CLASSIFIER_FILE,
    FORMAT_VERSION,
    MANIFEST_FILE,
    PROBES_FILE,
    Manifest,
)
from pollenedge.model.runtime import Graph
from pollenedge.versioned import read_versioned_json

MAX_FILE_BYTES = 2**30
PROBE_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Bundle:
    path: Path
    manifest: Manifest
    sha256: str
    _classifier: Graph

    @cached_property
    def class_names(self) -> list[str]:
        return [entry.name for entry in self.manifest.classes]

    @property
    def simulated(self) -> bool:
        return self.manifest.provenance.simulated

    def predict(self, inputs: Inputs) -> Array:
        """Probabilities, (n, classes)."""
        if not len(inputs["size"]):
            return np.empty((0, len(self.class_names)), np.float32)
        probabilities: Array = np.exp(self._classifier.run_rows(inputs)["log_probabilities"])
        return probabilities


def load_bundle(path: Path) -> Bundle:
    if not (path / MANIFEST_FILE).is_file():
        raise FileError(
            path,
            f"not a bundle, which is a folder with a {MANIFEST_FILE}; "
            "`pollenedge import` and `pollenedge export` make one",
        )
    manifest = read_versioned_json(path / MANIFEST_FILE, Manifest, FORMAT_VERSION)
    classifier, probes = (_read_checked(path, manifest, n) for n in (CLASSIFIER_FILE, PROBES_FILE))
    sha256 = hashlib.sha256((path / MANIFEST_FILE).read_bytes()).hexdigest()
    try:
        bundle = Bundle(path, manifest, sha256, Graph(classifier))
        difference = _probe_difference(bundle, probes)
    except Exception as error:  # onnxruntime's errors have no common base
        raise FileError(path, f"the bundle cannot run its probes: {error}") from None
    if not difference <= PROBE_TOLERANCE:
        raise FileError(path, f"the bundle fails its probes: probabilities are off by {difference}")
    return bundle


def _read_checked(folder: Path, manifest: Manifest, name: str) -> bytes:
    path = folder / name
    if not path.is_file():
        raise FileError(path, "the bundle is damaged: this file is missing")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise FileError(path, f"it is over the limit of {MAX_FILE_BYTES >> 20} MiB")
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != manifest.checksums.get(name):
        raise FileError(path, "the bundle is damaged: this file fails its checksum")
    return content


def _probe_difference(bundle: Bundle, probes: bytes) -> float:
    inputs = dict(np.load(io.BytesIO(probes), allow_pickle=False))
    expected, classes = inputs.pop("probabilities"), inputs.pop("classes").tolist()
    if classes != bundle.class_names:
        raise ValueError("the manifest's classes are not those that it was exported with")
    return float(np.abs(bundle.predict(inputs) - expected).max())
