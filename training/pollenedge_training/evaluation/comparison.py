"""Whether models differ by more than their repeated runs do."""

from statistics import mean, stdev

import msgspec
from scipy.stats import f_oneway

SIGNIFICANCE = 0.05


class Contender(msgspec.Struct):
    name: str
    balanced_accuracies: list[float]

    @property
    def mean(self) -> float:
        return mean(self.balanced_accuracies)

    @property
    def spread(self) -> float | None:
        return stdev(self.balanced_accuracies) if self.balanced_accuracies[1:] else None


class Comparison(msgspec.Struct):
    models: list[Contender]
    f: float | None = None
    p: float | None = None
    """Of a one-way ANOVA over the models with repeated runs; None without two of those."""
    significant: bool | None = None


def compare(models: list[Contender]) -> Comparison:
    repeated = [model.balanced_accuracies for model in models if model.spread]
    if len(repeated) < 2:
        return Comparison(models)
    f, p = f_oneway(*repeated)
    return Comparison(models, float(f), float(p), bool(p < SIGNIFICANCE))
