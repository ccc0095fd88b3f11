"""Frames to labelled particles: the one pipeline of `run`, `classify` and `demo`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path

import numpy as np

from pollenedge.arrays import Array
from pollenedge.features.extract import ACCEPTED, extract_features
from pollenedge.frames.batch import HEADERS, Damage, Frames
from pollenedge.frames.files import read_frames
from pollenedge.model.bundle import Bundle

VERDICTS = np.dtype([("status", np.uint8), ("label", np.int16), ("confidence", np.float32)])
NO_LABEL = -1


@dataclass(frozen=True)
class Particles:
    """A batch of frames with what the filter and the network made of them."""

    frames: Frames
    verdicts: Array
    """One for every frame. A rejected one has NO_LABEL."""
    probabilities: Array
    """(accepted, classes)"""


@dataclass(frozen=True)
class Reading:
    """What counting needs of a whole file: about 60 bytes a frame, and no signals."""

    headers: Array
    verdicts: Array
    damage: list[Damage]

    @property
    def lost_frames(self) -> int:
        return sum(damage.lost_frames for damage in self.damage)


def classify_frames(frames: Frames, bundle: Bundle) -> Particles:
    features = extract_features(frames, bundle.manifest.recipe)
    probabilities = bundle.predict(features.inputs)
    accepted = features.status == ACCEPTED
    verdicts = np.zeros(len(frames), VERDICTS)
    verdicts["status"] = features.status
    verdicts["label"] = NO_LABEL
    verdicts["label"][accepted] = probabilities.argmax(axis=1)
    verdicts["confidence"][accepted] = probabilities.max(axis=1)
    return Particles(frames, verdicts, probabilities)


def classify_file(path: Path, bundle: Bundle, zone: tzinfo) -> Iterator[Particles]:
    return (classify_frames(frames, bundle) for frames in read_frames(path, zone))


def collect(batches: Iterable[Particles]) -> Reading:
    headers, verdicts = [np.empty(0, HEADERS)], [np.empty(0, VERDICTS)]
    damage: list[Damage] = []
    for batch in batches:
        headers.append(batch.frames.headers)
        verdicts.append(batch.verdicts)
        damage += batch.frames.damage
    return Reading(np.concatenate(headers), np.concatenate(verdicts), damage)
