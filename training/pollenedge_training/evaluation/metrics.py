"""Figures of merit, with 95% intervals from resampling the particles."""

from collections.abc import Iterable

import numpy as np

from pollenedge.support.arrays import Array

_RESAMPLES = 300
_BINS = 15

Interval = tuple[float, float]


def balancing_weights(labels: Array) -> Array:
    """Weights that sum to 1 and give every class present the same total."""
    weights = 1 / np.bincount(labels)[labels]
    return np.asarray(weights / weights.sum())


def confusion_matrix(
    labels: Array, predicted: Array, classes: int, weights: Array | None = None
) -> Array:
    """Rows are true classes, columns predicted ones."""
    return np.bincount(labels * classes + predicted, weights, classes**2).reshape(classes, classes)


def recalls(confusion: Array) -> Array:
    """Of the classes that have particles."""
    sizes = confusion.sum(axis=1)
    return np.asarray(np.diagonal(confusion)[sizes > 0] / sizes[sizes > 0])


class Scores:
    """The figures of one set of predictions, for any weighting of its particles."""

    def __init__(self, probabilities: Array, labels: Array) -> None:
        self._labels, self._classes = labels, probabilities.shape[1]
        self._predicted = probabilities.argmax(axis=1)
        self.present = np.unique(labels)
        self._ranks = [np.unique(probabilities[:, c], return_inverse=True)[1] for c in self.present]

    def compute(self, weights: Array | None = None) -> tuple[dict[str, float], dict[str, Array]]:
        """Overall figures, and those of each class present. Overall ones are means over classes."""
        weights = np.ones(len(self._labels)) if weights is None else weights
        confusion = confusion_matrix(self._labels, self._predicted, self._classes, weights)
        right, true, called = np.diagonal(confusion), confusion.sum(axis=1), confusion.sum(axis=0)
        by_class = {
            "precision": _ratio(right, called)[self.present],
            "recall": _ratio(right, true)[self.present],
            "f1": _ratio(2 * right, true + called)[self.present],
            "jaccard": _ratio(right, true + called - right)[self.present],
        }
        if len(self.present) > 1:
            pairs = zip(self.present, self._ranks, strict=True)
            by_class["roc_auc"] = np.array([_auc(r, self._labels == c, weights) for c, r in pairs])
        total = confusion.sum()
        spreads = np.sqrt(np.maximum((total**2 - called @ called) * (total**2 - true @ true), 0))
        overall = {
            "accuracy": right.sum() / total,
            "balanced_accuracy": by_class["recall"].mean(),
            **{name: values.mean() for name, values in by_class.items()},
        }
        if len(self.present) > 1:
            overall["mcc"] = _ratio(right.sum() * total - true @ called, spreads)
        return {name: float(value) for name, value in overall.items()}, by_class

    def intervals(self) -> tuple[dict[str, Interval], dict[str, Array]]:
        """By the Bayesian bootstrap, whose random weights never leave a class empty."""
        rng = np.random.default_rng(0)
        draws = [self.compute(rng.exponential(size=len(self._labels))) for _ in range(_RESAMPLES)]
        overall, by_class = zip(*draws, strict=True)

        def bounds(values: Iterable[object]) -> Array:
            return np.quantile(np.array(list(values)), [0.025, 0.975], axis=0).T

        return (
            {name: tuple(bounds(d[name] for d in overall).tolist()) for name in overall[0]},
            {name: bounds(d[name] for d in by_class) for name in by_class[0]},
        )


def calibration(probabilities: Array, labels: Array) -> tuple[float, Array]:
    """The expected calibration error, and each bin's (particles, mean confidence, accuracy)."""
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == labels
    bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    sizes, claimed, achieved = (np.bincount(bins, w, _BINS) for w in (None, confidence, right))
    table = np.column_stack([sizes, _ratio(claimed, sizes), _ratio(achieved, sizes)])
    return float(np.abs(claimed - achieved).sum() / len(labels)), table[sizes > 0]


def _auc(ranks: Array, is_positive: Array, weights: Array) -> float:
    """The chance that a positive outranks a negative; a tie counts half."""
    positives, negatives = (
        np.bincount(ranks, weights * side) for side in (is_positive, ~is_positive)
    )
    below = np.cumsum(negatives) - negatives / 2
    return float(positives @ below / (positives.sum() * negatives.sum()))


def _ratio(part: Array, whole: Array) -> Array:
    return np.asarray(part / np.where(whole > 0, whole, 1))
