"""The shape that all networks share: one branch for each input, joined, then a head."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from pollenedge.arrays import Array, Inputs

_BATCH = 256


class Network(nn.Module):
    def __init__(self, branches: dict[str, nn.Sequential], head: nn.Sequential) -> None:
        """`branches` are named after their inputs, in the order in which they are joined."""
        super().__init__()
        self.branches = nn.ModuleDict(branches)
        self.head = head

    @property
    def input_names(self) -> list[str]:
        return list(self.branches)

    def embed(self, *inputs: Tensor) -> Tensor:
        parts = [branch(x) for branch, x in zip(self.branches.values(), inputs, strict=True)]
        return torch.cat(parts, dim=1)

    def forward(self, *inputs: Tensor) -> Tensor:
        """Log-probabilities, (n, classes), from inputs in the order of `input_names`."""
        return torch.log_softmax(self.head(self.embed(*inputs)), dim=1)

    def tensors(self, inputs: Inputs, rows: Array | slice = slice(None)) -> tuple[Tensor, ...]:
        return tuple(torch.tensor(inputs[name][rows]) for name in self.input_names)

    def predict(self, inputs: Inputs) -> Array:
        """Probabilities, (n, classes)."""
        return np.exp(self._evaluate(self, inputs))

    def embeddings(self, inputs: Inputs) -> Array:
        return self._evaluate(self.embed, inputs)

    @torch.no_grad()
    def _evaluate(self, function: Callable[..., Tensor], inputs: Inputs) -> Array:
        """Leaves the network in evaluation mode."""
        self.eval()
        batches = [slice(i, i + _BATCH) for i in range(0, len(inputs["size"]), _BATCH)]
        return np.concatenate([function(*self.tensors(inputs, rows)).numpy() for rows in batches])
