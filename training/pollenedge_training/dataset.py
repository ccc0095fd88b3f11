"""Read a labelled folder with the station's own code, so a model learns what it will be fed."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pollenedge.arrays import Array, Inputs
from pollenedge.errors import FileError
from pollenedge.features.extract import ACCEPTED, STATUSES, extract_features
from pollenedge.features.recipe import INPUT_SHAPES, Recipe
from pollenedge.frames.batch import is_simulated
from pollenedge.frames.files import read_frames
from pollenedge.frames.folders import list_folder, walk_files
from pollenedge.terminal import progress_bar
from pollenedge_training.classes import class_name


@dataclass(frozen=True)
class LabelledSet:
    """The particles that pass the filter."""

    classes: list[str]
    inputs: Inputs
    labels: Array
    files: Array
    """For each particle, a number that it shares with those of the same recording."""
    statuses: dict[str, Counter[str]]
    """By class, what the filter made of its frames."""
    simulated: bool


def find_classes(folder: Path) -> dict[str, list[Path]]:
    """Each class's files: those in its folder, or a `<Taxon>.json`."""
    if not folder.is_dir():
        raise FileError(folder, "no such folder")
    files, folders = list_folder(folder)
    classes: dict[str, list[Path]] = {}
    for name in [*folders, *(name for name in files if name.lower().endswith(".json"))]:
        path = folder / name
        label = class_name(name if path.is_dir() else path.stem)
        classes.setdefault(label, []).extend(walk_files(path))
    if len(classes) < 2:
        raise FileError(folder, "expected two or more classes, each a folder or a <Taxon>.json")
    return dict(sorted(classes.items()))


def read_labelled(folder: Path, recipe: Recipe, tell: Callable[[str], None]) -> LabelledSet:
    classes = find_classes(folder)
    statuses: dict[str, Counter[str]] = {name: Counter() for name in classes}
    recordings = [(name, path) for name, paths in classes.items() for path in paths]
    parts: list[Inputs] = []
    labels: list[int] = []
    files: list[int] = []
    simulated = False
    with progress_bar() as progress:
        for number, (name, path) in enumerate(progress.track(recordings, description="Reading")):
            try:
                for frames in read_frames(path):
                    features = extract_features(frames, recipe)
                    accepted = int((features.status == ACCEPTED).sum())
                    parts.append(features.inputs)
                    labels += [list(classes).index(name)] * accepted
                    files += [number] * accepted
                    statuses[name].update(STATUSES[code] for code in features.status)
                    simulated |= bool(is_simulated(frames.headers).any())
                    for damage in frames.damage:
                        tell(f"warning: {path}: damaged: {damage}")
            except FileError as error:
                tell(f"warning: left out {error}")
    for name, counts in statuses.items():
        if counts["accepted"] < 2:
            found = ", ".join(f"{n} {status}" for status, n in counts.items()) or "no particles"
            raise FileError(folder, f"class {name} has too few particles to learn from ({found})")
    inputs = {key: np.concatenate([part[key] for part in parts]) for key in INPUT_SHAPES}
    return LabelledSet(
        list(classes), inputs, np.array(labels), np.array(files), statuses, simulated
    )


def hold_out(data: LabelledSet, share: float, rng: np.random.Generator) -> Array:
    """Mark about `share` of each class: whole files where it has several, as theirs are alike."""
    held = np.zeros(len(data.labels), bool)
    for label in range(len(data.classes)):
        rows = np.flatnonzero(data.labels == label)
        groups = data.files[rows] if len(set(data.files[rows])) > 1 else rows
        distinct = rng.permutation(np.unique(groups))
        held[rows] = np.isin(groups, distinct[: max(1, round(share * len(distinct)))])
    return held
