"""Frames to labelled particles: the one pipeline of `run`, `classify` and `demo`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pollenedge.arrays import Array, Inputs
from pollenedge.counting.taxa import TaxonRules
from pollenedge.features.extract import ACCEPTED, extract_features
from pollenedge.flags import find_flags
from pollenedge.frames.batch import HEADERS, Damage, Frames
from pollenedge.frames.files import Opener, read_frames
from pollenedge.frames.names import parse_name
from pollenedge.model.bundle import Bundle
from pollenedge.settings import Rules

VERDICTS = np.dtype(
    [("status", np.uint8), ("label", np.int16), ("confidence", np.float32), ("flags", np.uint16)]
)
NO_LABEL = -1

MAX_KEPT_BYTES_PER_FILE = 64 * 2**20
"""More than any minute holds; it bounds the memory that a huge JSON file takes."""


@dataclass(frozen=True)
class Particles:
    """A batch of frames with what the filter and the network made of them."""

    frames: Frames
    verdicts: Array
    """One for every frame. A rejected one has NO_LABEL."""
    probabilities: Array
    """(accepted, classes)"""
    inputs: Inputs


@dataclass(frozen=True)
class Reading:
    """What counting needs of a whole file: about 65 bytes a frame, and few signals."""

    headers: Array
    verdicts: Array
    damage: list[Damage]
    kept_frames: dict[int, bytes]
    """By position: the flagged frames, and one unflagged frame of each label."""

    @property
    def lost_frames(self) -> int:
        return sum(damage.lost_frames for damage in self.damage)


class Pipeline:
    def __init__(self, bundle: Bundle, rules: Rules) -> None:
        self.bundle, self.rules = bundle, rules
        self.taxa = TaxonRules(bundle.manifest.classes, rules)

    def classify_file(self, path: Path, opener: Opener | None = None) -> Iterator[Particles]:
        minute, zone = self.named_minute(path), self.rules.instrument.zone
        return (self.classify(frames, minute) for frames in read_frames(path, zone, opener))

    def named_minute(self, path: Path) -> int | None:
        """The minute that decides the season of a file's particles, if their own times do not."""
        name = parse_name(path, self.rules.instrument.zone)
        offset_s = self.rules.instrument.offset_s(name.number) or 0
        return name.minutes[0] + offset_s if name.minutes else None

    def classify(self, frames: Frames, minute: int | None = None) -> Particles:
        features = extract_features(frames, self.bundle.manifest.recipe)
        verdicts = np.zeros(len(frames), VERDICTS)
        verdicts["status"], verdicts["label"] = features.status, NO_LABEL
        accepted = np.flatnonzero(features.status == ACCEPTED)
        if not len(accepted):
            return Particles(
                frames, verdicts, np.empty((0, len(self.taxa.names)), np.float32), features.inputs
            )
        prediction = self.bundle.predict(features.inputs)
        labels = prediction.probabilities.argmax(axis=1)
        times_s = frames.headers["time_ms"][accepted] // 1000 if minute is None else minute
        in_season, watched = self.taxa.in_season(labels, times_s), self.taxa.watched[labels]
        verdicts["label"][accepted] = labels
        verdicts["confidence"][accepted] = prediction.probabilities.max(axis=1)
        verdicts["flags"][accepted] = find_flags(
            prediction, features.clipped, in_season, watched, self.rules.flagging
        )
        return Particles(frames, verdicts, prediction.probabilities, features.inputs)


def collect(batches: Iterable[Particles], *, keep_frames: bool = False) -> Reading:
    headers, verdicts = [np.empty(0, HEADERS)], [np.empty(0, VERDICTS)]
    damage: list[Damage] = []
    kept: dict[int, bytes] = {}
    sampled: set[int] = set()
    first, room = 0, MAX_KEPT_BYTES_PER_FILE * keep_frames
    for batch in batches:
        headers.append(batch.frames.headers)
        verdicts.append(batch.verdicts)
        damage += batch.frames.damage
        for position in _worth_keeping(batch.verdicts, sampled) if room > 0 else ():
            kept[first + position] = batch.frames.frame_bytes(position)
            room -= len(kept[first + position])
        first += len(batch.frames)
    return Reading(np.concatenate(headers), np.concatenate(verdicts), damage, kept)


def _worth_keeping(verdicts: Array, sampled_labels: set[int]) -> Iterator[int]:
    accepted = np.flatnonzero(verdicts["status"] == ACCEPTED)
    rows = zip(accepted.tolist(), verdicts[accepted].tolist(), strict=True)
    for position, (_, label, _, flags) in rows:
        if flags:
            yield position
        elif label not in sampled_labels:
            sampled_labels.add(label)
            yield position
