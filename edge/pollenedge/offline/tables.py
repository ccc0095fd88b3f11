"""The particles CSV and the counts CSV. docs/classify.md lists their columns."""

import csv
from collections.abc import Iterable
from typing import TextIO

from pollenedge.counting.report import Counts
from pollenedge.features.extract import STATUSES
from pollenedge.features.scattering import size_um
from pollenedge.flags import flag_names
from pollenedge.frames.batch import is_simulated, iso_times, particle_ids
from pollenedge.model.bundle import Bundle
from pollenedge.outputs import as_text
from pollenedge.pipeline import NO_LABEL, Particles

_PARTICLE_COLUMNS = "file index id time status size_um label confidence flags simulated"
_PERIOD_COLUMNS = "start end period covered_s volume_m3 detected accepted unassigned"
_TAXON_FIELDS = ("per_m3", "count", "low", "high")
_BOOLEANS = ("false", "true")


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
        for index, identity, time, size, (status, label, confidence, flags), simulated in zip(
            headers["index"].tolist(),
            particle_ids(headers),
            iso_times(headers["time_ms"]),
            size_um(particles.frames.image_sums()).tolist(),
            particles.verdicts.tolist(),
            (is_simulated(headers) | self._simulated_model).tolist(),
            strict=True,
        ):
            verdict, tail = ",,", self._no_probabilities
            if label != NO_LABEL:
                verdict = f"{self._labels[label]},{confidence:.6f},{' '.join(flag_names(flags))}"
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
