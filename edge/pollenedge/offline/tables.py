"""The particles CSV and the counts CSV. docs/classify.md lists their columns."""

import csv
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from pollenedge.counting.report import Counts
from pollenedge.errors import FileError
from pollenedge.features.extract import STATUSES
from pollenedge.features.scattering import size_um
from pollenedge.frames.batch import is_simulated, iso_times, particle_ids
from pollenedge.frames.files import SUFFIXES
from pollenedge.model.bundle import Bundle
from pollenedge.pipeline import NO_LABEL, Particles

_PARTICLE_COLUMNS = "file index id time status size_um label confidence flags simulated"
_PERIOD_COLUMNS = "start end period covered_s volume_m3 detected accepted unassigned"
_TAXON_FIELDS = ("per_m3", "count", "low", "high")
_BOOLEANS = ("false", "true")


def as_text(name: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name


@contextmanager
def open_table(path: Path) -> Iterator[TextIO]:
    """Write beside `path` and replace it at the end, so that no half table is ever left."""
    if path.suffix.lower() in SUFFIXES:
        raise FileError(path, "a table must not be named like an instrument file; use .csv")
    if not path.parent.is_dir():
        raise FileError(path, "its folder does not exist")
    in_place = path.is_symlink() or (path.exists() and not path.is_file())  # as /dev/stdout is
    draft = path if in_place else path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            yield file
        if not in_place:
            draft.replace(path)
    finally:
        if not in_place:
            draft.unlink(missing_ok=True)


class ParticlesTable:
    def __init__(self, file: TextIO, bundle: Bundle, *, probabilities: bool) -> None:
        self._file, self._simulated_model = file, bundle.simulated
        self._labels = [_cell(name) for name in bundle.class_names]
        extra = [f"p_{name}" for name in bundle.class_names] if probabilities else []
        self._no_probabilities, self._probabilities = "," * len(extra), ",%.6f" * len(extra)
        csv.writer(file, lineterminator="\n").writerow(_PARTICLE_COLUMNS.split() + extra)

    def write(self, name: str, particles: Particles) -> None:
        # Rows are formatted directly, at a third of the cost of csv.writer.
        file, headers, rows = _cell(name), particles.frames.headers, []
        probabilities = iter(particles.probabilities)
        for index, identity, time, size, (status, label, confidence), simulated in zip(
            headers["index"].tolist(),
            particle_ids(headers),
            iso_times(headers),
            size_um(particles.frames.image_sums()).tolist(),
            particles.verdicts.tolist(),
            (is_simulated(headers) | self._simulated_model).tolist(),
            strict=True,
        ):
            verdict, tail = ",,", self._no_probabilities
            if label != NO_LABEL:
                verdict = f"{self._labels[label]},{confidence:.6f},"
                if tail:
                    tail = self._probabilities % tuple(next(probabilities).tolist())
            rows.append(
                f"{file},{index},{identity},{time},{STATUSES[status]},{size:.4f},"
                f"{verdict},{_BOOLEANS[simulated]}{tail}\n"
            )
        self._file.write("".join(rows))


def _cell(name: str) -> str:
    text = as_text(name)
    return '"' + text.replace('"', '""') + '"' if any(c in text for c in ',;"\r\n\t') else text


def write_counts(file: TextIO, class_names: list[str], periods: Iterable[Counts]) -> None:
    """One row a period. Where no air was measured, the taxa's cells are empty."""
    columns, names = _PERIOD_COLUMNS.split(), ["total_pollen", *class_names]
    writer = csv.writer(file, lineterminator="\n")
    per_taxon = [f"{field}_{name}" for field in _TAXON_FIELDS for name in names]
    writer.writerow([*columns, "quality", "simulated", "model", *per_taxon])
    for counts in periods:
        taxa = [counts.total_pollen, *(counts.taxa[name] for name in class_names)]
        writer.writerow(
            [
                *(getattr(counts, column) for column in columns),
                " ".join(counts.quality),
                _BOOLEANS[counts.simulated],
                as_text(counts.model.name),
                *(
                    getattr(t, field) if counts.covered_s else ""
                    for field in _TAXON_FIELDS
                    for t in taxa
                ),
            ]
        )
