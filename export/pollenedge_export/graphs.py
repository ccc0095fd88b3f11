"""The ONNX graphs of a bundle, written from the network's own layers."""

from pollenedge.features.recipe import INPUT_SHAPES
from pollenedge_export.builder import GraphBuilder
from pollenedge_export.layers import forward_all
from pollenedge_export.lowering import lower
from pollenedge_training.networks.base import Network


def classifier_graph(network: Network) -> bytes:
    graph, parts, width = GraphBuilder(), [], 0
    for name, branch in network.branches.items():
        layers, (size,) = lower(branch, INPUT_SHAPES[name])
        parts.append(forward_all(graph, layers, graph.input(name, ("n", *INPUT_SHAPES[name]))))
        width += size
    head, _ = lower(network.head, (width,))
    logits = forward_all(graph, head, graph.op("Concat", *parts, axis=1))
    return graph.finish({"log_probabilities": graph.op("LogSoftmax", logits, axis=1)})
