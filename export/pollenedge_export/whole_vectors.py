"""A convolution and its pool, on channel counts that fit the processor's vectors.

onnxruntime's quick kernels take channels eight at a time. With counts such as 10 and 20 it falls
back on slower ones, or reorders a whole map before pooling it.
"""

from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from math import prod

import numpy as np

from pollenedge_export.builder import GraphBuilder
from pollenedge_export.layers import Convolution, Layer, MaxPool, Step

_VECTOR = 8


@dataclass(frozen=True)
class _PooledConvolution:
    convolution: Convolution
    pool: MaxPool

    def forward(self, graph: GraphBuilder, x: str) -> str:
        out, channels, *kernel = self.convolution.weight.shape
        cells = self.pool.window[0] * self.pool.window[1]
        as_phases = _rounded_up(cells * out) * np.prod(np.add(kernel, self.pool.window) - 1)
        if channels < _VECTOR and as_phases < cells * max(_rounded_up(out), 2 * _VECTOR) * prod(
            kernel
        ):
            return self._as_phases(graph, x)
        return self._with_spare_channels(graph, x)

    def _as_phases(self, graph: GraphBuilder, x: str) -> str:
        """Each place in the pool's window gets channels of its own, in one strided convolution."""
        weight, (rows, columns) = self.convolution.weight, self.pool.window
        shifted = [
            np.pad(weight, [(0, 0), (0, 0), (row, rows - 1 - row), (column, columns - 1 - column)])
            for row, column in np.ndindex(rows, columns)
        ]
        x = graph.op(
            "Conv",
            x,
            np.concatenate(shifted),
            np.tile(self.convolution.bias, len(shifted)),
            strides=self.pool.window,
            pads=self.convolution.zero_padding * 2,
        )
        pooled = (len(weight), self.pool.size[0] // rows, self.pool.size[1] // columns)
        x = graph.op("ReduceMax", graph.op("Reshape", x, [-1, len(shifted), prod(pooled)]), [1])
        return graph.op("Reshape", x, [-1, *pooled])

    def _with_spare_channels(self, graph: GraphBuilder, x: str) -> str:
        out, channels, *_ = self.convolution.weight.shape
        spare = (0, -out % _VECTOR)
        weight = np.pad(self.convolution.weight, [spare, (0, 0), (0, 0), (0, 0)])
        bias = np.pad(self.convolution.bias, spare)
        # Input channels that do not fill a vector have a kernel of their own, which wastes none.
        edges = sorted({0, channels - channels % _VECTOR, channels})
        parts = [
            Convolution(weight[:, a:b], bias * (a == 0), self.convolution.zero_padding).forward(
                graph, graph.op("Slice", x, [a], [b], [1]) if b - a < channels else x
            )
            for a, b in pairwise(edges)
        ]
        pooled = self.pool.forward(graph, reduce(lambda a, b: graph.op("Add", a, b), parts))
        return graph.op("Slice", pooled, [0], [out], [1]) if any(spare) else pooled


def _rounded_up(channels: int) -> int:
    return channels + -channels % _VECTOR


def on_whole_vectors(layers: list[Layer]) -> list[Step]:
    """Forwards only: gradients need the map before the pool, and would gain nothing."""
    steps: list[Step] = []
    for layer in layers:
        if steps and isinstance(steps[-1], Convolution) and isinstance(layer, MaxPool):
            steps[-1] = _PooledConvolution(steps[-1], layer)
        else:
            steps.append(layer)
    return steps
