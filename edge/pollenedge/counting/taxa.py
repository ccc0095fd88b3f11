"""Which labels count for their taxon: the model's classes joined with the operator's settings."""

from datetime import UTC, datetime

import numpy as np

from pollenedge.arrays import Array
from pollenedge.errors import PollenedgeError, nearest_hint
from pollenedge.model.manifest import ModelClass
from pollenedge.settings import Taxon


class TaxonRules:
    def __init__(self, classes: list[ModelClass], settings: dict[str, Taxon]) -> None:
        self.names = [entry.name for entry in classes]
        for name in settings:
            if name not in self.names:
                hint = nearest_hint(name, self.names)
                raise PollenedgeError(f"taxa.{name}: the model has no such class; {hint}")
        self._taxa = [settings.get(name, Taxon()) for name in self.names]
        self._thresholds = np.array(
            [
                entry.threshold if taxon.threshold is None else taxon.threshold
                for entry, taxon in zip(classes, self._taxa, strict=True)
            ],
            np.float32,
        )

    def in_season(self, time_s: int) -> Array:
        """One for each class."""
        day = datetime.fromtimestamp(time_s, UTC).date()
        return np.array([taxon.in_season(day) for taxon in self._taxa])

    def count(self, accepted: Array, minute: int) -> dict[str, int]:
        """Count the verdicts that are confident enough and in season. Zeros are left out."""
        labels = accepted["label"]
        sure = accepted["confidence"] >= self._thresholds[labels]
        counts = np.bincount(labels[sure], minlength=len(self.names)) * self.in_season(minute)
        return {self.names[label]: int(counts[label]) for label in np.flatnonzero(counts)}
