"""The few kinds of layer that graphs are made of, each able to write itself as ONNX."""

from dataclasses import dataclass
from typing import Protocol

from pollenedge.arrays import Array
from pollenedge_export.builder import GraphBuilder


class Layer(Protocol):
    def forward(self, graph: GraphBuilder, x: str) -> str: ...


@dataclass(frozen=True)
class Reshape:
    before: tuple[int, ...]
    after: tuple[int, ...]

    def forward(self, graph: GraphBuilder, x: str) -> str:
        return graph.op("Reshape", x, [-1, *self.after])


@dataclass(frozen=True)
class Affine:
    """A batch norm in evaluation mode."""

    scale: Array
    shift: Array

    def forward(self, graph: GraphBuilder, x: str) -> str:
        return graph.op("Add", graph.op("Mul", x, self.scale), self.shift)


@dataclass(frozen=True)
class EdgePad:
    """Repeats the first and last row or column of (n, channels, rows, columns)."""

    rows: int
    columns: int

    def forward(self, graph: GraphBuilder, x: str) -> str:
        return graph.op("Pad", x, [0, 0, self.rows, self.columns] * 2, mode="edge")


@dataclass(frozen=True)
class Convolution:
    weight: Array  # (out, in, rows, columns)
    bias: Array

    def forward(self, graph: GraphBuilder, x: str) -> str:
        return graph.op("Conv", x, self.weight, self.bias)


@dataclass(frozen=True)
class MaxPool:
    window: tuple[int, int]

    def forward(self, graph: GraphBuilder, x: str) -> str:
        return graph.op("MaxPool", x, kernel_shape=self.window, strides=self.window)


@dataclass(frozen=True)
class Relu:
    def forward(self, graph: GraphBuilder, x: str) -> str:
        return graph.op("Relu", x)


@dataclass(frozen=True)
class Linear:
    weight: Array  # (out, in)
    bias: Array

    def forward(self, graph: GraphBuilder, x: str) -> str:
        return graph.op("Add", graph.op("MatMul", x, self.weight.T), self.bias)


def forward_all(graph: GraphBuilder, layers: list[Layer], x: str) -> str:
    for layer in layers:
        x = layer.forward(graph, x)
    return x
