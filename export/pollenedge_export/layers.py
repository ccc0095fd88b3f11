"""The few kinds of layer that graphs are made of. Each writes itself as ONNX, both ways."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pollenedge.support.arrays import Array
from pollenedge_export.builder import GraphBuilder

# With this slope HardSigmoid is a step, and several times as fast as Sign or Equal.
_STEEP = 1e30


def is_zero(graph: GraphBuilder, not_negative: str) -> str:
    return graph.op("HardSigmoid", not_negative, alpha=-_STEEP, beta=1.0)


class Step(Protocol):
    def forward(self, graph: GraphBuilder, x: str) -> str: ...


class Layer(Step, Protocol):
    def backward(self, graph: GraphBuilder, x: str, y: str, gradient: str) -> str:
        """Turn the gradient at the output `y` into that at the input `x`."""


@dataclass(frozen=True)
class Reshape:
    before: tuple[int, ...]
    after: tuple[int, ...]

    def forward(self, graph: GraphBuilder, x: str) -> str:
        return graph.op("Reshape", x, [-1, *self.after])

    def backward(self, graph: GraphBuilder, x: str, y: str, gradient: str) -> str:
        return graph.op("Reshape", gradient, [-1, *self.before])


@dataclass(frozen=True)
class Affine:
    """A batch norm in evaluation mode."""

    scale: Array
    shift: Array

    def forward(self, graph: GraphBuilder, x: str) -> str:
        # As one operator, it stays in the layout of the convolutions around it.
        scale, shift = self.scale.ravel(), self.shift.ravel()
        return graph.op(
            "BatchNormalization", x, scale, shift, 0 * shift, 0.5 + 0 * shift, epsilon=0.5
        )

    def backward(self, graph: GraphBuilder, x: str, y: str, gradient: str) -> str:
        return graph.op("Mul", gradient, self.scale)


@dataclass(frozen=True)
class EdgePad:
    """Repeats the first and last rows and columns of (n, channels, rows, columns)."""

    size: tuple[int, int]
    """Rows and columns before padding."""
    padding: tuple[int, int]

    def forward(self, graph: GraphBuilder, x: str) -> str:
        return graph.op("Pad", x, [0, 0, *self.padding] * 2, mode="edge")

    def backward(self, graph: GraphBuilder, x: str, y: str, gradient: str) -> str:
        if self.padding[1]:
            gradient = graph.op("MatMul", gradient, self.copies(1))
        if self.padding[0]:
            gradient = graph.op("MatMul", self.copies(0).T, gradient)
        return gradient

    def copies(self, axis: int) -> Array:
        """(padded, unpadded): 1 where a row or column is a copy of the other."""
        size = self.size[axis]
        return np.eye(size)[np.pad(np.arange(size), self.padding[axis], mode="edge")]


@dataclass(frozen=True)
class Convolution:
    weight: Array  # (out, in, rows, columns)
    bias: Array
    zero_padding: tuple[int, int] = (0, 0)

    def forward(self, graph: GraphBuilder, x: str) -> str:
        return graph.op("Conv", x, self.weight, self.bias, pads=self.zero_padding * 2)

    def backward(self, graph: GraphBuilder, x: str, y: str, gradient: str) -> str:
        if self.weight.shape[1] < 16:  # Conv rounds so few channels up to whole vectors
            return graph.op("ConvTranspose", gradient, self.weight, pads=self.zero_padding * 2)
        mirrored = self.weight.swapaxes(0, 1)[:, :, ::-1, ::-1]
        padding = np.subtract(mirrored.shape[2:], self.zero_padding) - 1
        return graph.op("Conv", gradient, mirrored, pads=padding.tolist() * 2)


@dataclass(frozen=True)
class MaxPool:
    size: tuple[int, int]
    """Rows and columns before pooling."""
    window: tuple[int, int]

    def forward(self, graph: GraphBuilder, x: str) -> str:
        return graph.op("MaxPool", x, kernel_shape=self.window, strides=self.window)

    def backward(self, graph: GraphBuilder, x: str, y: str, gradient: str) -> str:
        # Comparing is twice as fast as asking MaxPool for indices. Equal values share the
        # gradient where torch picks the first, which differs on plateaus, as under saturation.
        def spread(pooled: str) -> str:
            nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
            return graph.op("Resize", pooled, "", np.array([1, 1, *self.window], float), **nearest)

        left_over = [size % step for size, step in zip(self.size, self.window, strict=True)]
        if any(left_over):
            x = graph.op("Slice", x, [0, 0], np.subtract(self.size, left_over), [2, 3])
        wins = is_zero(graph, graph.op("Sub", spread(y), x))
        winners = graph.op("AveragePool", wins, kernel_shape=self.window, strides=self.window)
        share = graph.op("Div", gradient, graph.op("Mul", winners, float(np.prod(self.window))))
        gradient = graph.op("Mul", spread(share), wins)
        return graph.op("Pad", gradient, [0] * 6 + left_over) if any(left_over) else gradient


@dataclass(frozen=True)
class Relu:
    def forward(self, graph: GraphBuilder, x: str) -> str:
        return graph.op("Relu", x)

    def backward(self, graph: GraphBuilder, x: str, y: str, gradient: str) -> str:
        return graph.op("Mul", gradient, graph.op("HardSigmoid", y, alpha=_STEEP, beta=0.0))


@dataclass(frozen=True)
class Linear:
    weight: Array  # (out, in)
    bias: Array

    def forward(self, graph: GraphBuilder, x: str) -> str:
        return graph.op("Add", graph.op("MatMul", x, self.weight.T), self.bias)

    def backward(self, graph: GraphBuilder, x: str, y: str, gradient: str) -> str:
        return graph.op("MatMul", gradient, self.weight)


@dataclass(frozen=True)
class Dropout:
    """Does nothing in evaluation. It marks where Monte Carlo passes drop values."""

    rate: float
    width: int

    def forward(self, graph: GraphBuilder, x: str) -> str:
        return x

    def backward(self, graph: GraphBuilder, x: str, y: str, gradient: str) -> str:
        return gradient


def trace(graph: GraphBuilder, layers: list[Layer], x: str) -> tuple[str, Callable[[str], str]]:
    """Write the layers forwards. Return their output, and a function that writes them backwards."""
    values = [x]
    for layer in layers:
        values.append(layer.forward(graph, values[-1]))

    def backward(gradient: str) -> str:
        for place in reversed(range(len(layers))):
            gradient = layers[place].backward(graph, values[place], values[place + 1], gradient)
        return gradient

    return values[-1], backward
