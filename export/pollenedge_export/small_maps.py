"""A padded convolution and its pool, on a map of few cells and many channels.

There, nearly all the work is multiplying channels by weights, once for each tap at each cell.
Winograd's method needs about a third as many such products: it mixes cells before and after,
which costs little on a small map. Padding and the pool's choice of cells fold into the mixing.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pollenedge.arrays import Array
from pollenedge_export.builder import GraphBuilder
from pollenedge_export.layers import Convolution, EdgePad, Layer, MaxPool, is_zero

MAX_CELLS = 32
MIN_CHANNELS = 32

# Where polynomials are evaluated, besides infinity. These keep float32 rounding small.
_POINTS = (0, 1, -1, 0.5, -0.5, 2, -2)
MAX_TAPS = 5


class _Plan(NamedTuple):
    """A convolution along one axis, as `after · ((taps · weights) × (before · values))`."""

    before: Array  # (products, tiles, inputs)
    taps: Array  # (products, taps)
    after: Array  # (outputs, products, tiles)


def _plan(copies: Array, taps: int, outputs: int) -> _Plan:
    """Toom–Cook on tiles of up to four outputs. `copies` maps padded to unpadded positions."""
    tile = 1 if taps == 1 else next(size for size in (4, 2, 1) if outputs % size == 0)
    products = tile + taps - 1

    def evaluation(terms: int) -> Array:
        return np.vstack([np.vander(_POINTS[: products - 1], terms, True), np.eye(terms)[-1]])

    windows = sliding_window_view(copies, products, axis=0)[:outputs:tile]
    distinct, which = np.unique(windows, axis=0, return_inverse=True)  # padding repeats some
    before = np.einsum("wp,tiw->pti", np.linalg.inv(evaluation(products)), distinct)
    after = np.einsum("pm,nt->nmpt", evaluation(tile), np.eye(len(distinct))[which.ravel()])
    return _Plan(before, evaluation(taps), after.reshape(outputs, products, -1))


@dataclass(frozen=True)
class _CellsFirst:
    """(n, channels, rows, columns) to (cells, n × channels), or with `undo` the other way."""

    shape: tuple[int, int, int]
    undo: bool = False

    def forward(self, graph: GraphBuilder, x: str) -> str:
        _, rows, columns = self.shape
        if self.undo:
            x = graph.op("Transpose", graph.op("Reshape", x, [rows * columns, -1]))
            return graph.op("Reshape", x, [-1, *self.shape])
        return graph.op("Transpose", graph.op("Reshape", x, [-1, rows * columns]))

    def backward(self, graph: GraphBuilder, x: str, y: str, gradient: str) -> str:
        return _CellsFirst(self.shape, not self.undo).forward(graph, gradient)


@dataclass(frozen=True)
class _MixCells:
    matrix: Array  # (cells after, cells before)

    def forward(self, graph: GraphBuilder, x: str) -> str:
        return graph.op("MatMul", self.matrix, graph.op("Reshape", x, [self.matrix.shape[1], -1]))

    def backward(self, graph: GraphBuilder, x: str, y: str, gradient: str) -> str:
        return _MixCells(self.matrix.T).forward(graph, gradient)


@dataclass(frozen=True)
class _MixChannels:
    weights: Array  # (products, in, out)

    def forward(self, graph: GraphBuilder, x: str) -> str:
        products, channels, _ = self.weights.shape
        # A MatMul each, because onnxruntime prepares only two-dimensional weights in advance.
        parts = graph.op_with_outputs(
            "Split", products, graph.op("Reshape", x, [-1, channels]), num_outputs=products
        )
        results = [graph.op("MatMul", *pair) for pair in zip(parts, self.weights, strict=True)]
        return graph.op("Concat", *results, axis=0)

    def backward(self, graph: GraphBuilder, x: str, y: str, gradient: str) -> str:
        return _MixChannels(self.weights.swapaxes(1, 2)).forward(graph, gradient)


@dataclass(frozen=True)
class _Largest:
    """The maximum over so many equal parts, one after the other."""

    parts: int

    def forward(self, graph: GraphBuilder, x: str) -> str:
        return graph.op("ReduceMax", graph.op("Reshape", x, [self.parts, -1]), [0])

    def backward(self, graph: GraphBuilder, x: str, y: str, gradient: str) -> str:
        shortfall = graph.op("Sub", y, graph.op("Reshape", x, [self.parts, -1]))
        wins = is_zero(graph, shortfall)
        # Padding makes ties. Subtracting the earlier wins leaves only the first.
        earlier = np.tri(self.parts, k=-1)
        first = graph.op("Relu", graph.op("MatMul", np.eye(self.parts) - earlier, wins))
        return graph.op("Mul", first, graph.op("Reshape", gradient, [1, -1]))


@dataclass(frozen=True)
class _AddToChannels:
    bias: Array

    def forward(self, graph: GraphBuilder, x: str) -> str:
        return graph.op("Add", graph.op("Reshape", x, [-1, len(self.bias)]), self.bias)

    def backward(self, graph: GraphBuilder, x: str, y: str, gradient: str) -> str:
        return gradient


def is_small_map(pad: EdgePad, convolution: Convolution) -> bool:
    _, channels, *kernel = convolution.weight.shape
    cells = pad.size[0] * pad.size[1]
    return cells <= MAX_CELLS and channels >= MIN_CHANNELS and max(kernel) <= MAX_TAPS


def small_map_block(pad: EdgePad, convolution: Convolution, pool: MaxPool) -> list[Layer]:
    out, channels, *kernel = convolution.weight.shape
    pooled = [(len(pad.copies(a)) - kernel[a] + 1) // pool.window[a] for a in (0, 1)]
    rows, columns = (_plan(pad.copies(a), kernel[a], pooled[a] * pool.window[a]) for a in (0, 1))
    before = np.einsum("psy,qtx->pqstyx", rows.before, columns.before)
    weights = np.einsum("oiyx,py,qx->pqio", convolution.weight, rows.taps, columns.taps)
    after = np.einsum("yps,xqt->yxpqst", rows.after, columns.after)
    # Order the outputs by their place in the pool's window first.
    after = after.reshape(pooled[0], pool.window[0], pooled[1], pool.window[1], -1)
    return [
        _CellsFirst((channels, *pad.size)),
        _MixCells(before.reshape(-1, pad.size[0] * pad.size[1])),
        _MixChannels(weights.reshape(-1, channels, out)),
        _MixCells(after.transpose(1, 3, 0, 2, 4).reshape(-1, after.shape[-1])),
        _Largest(pool.window[0] * pool.window[1]),
        _AddToChannels(convolution.bias),
        _CellsFirst((out, pooled[0], pooled[1]), undo=True),
    ]
