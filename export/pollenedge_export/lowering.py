"""Translate a torch branch into layers that compute the same with less work."""

import numpy as np
import torch
from torch import Tensor, nn

from pollenedge.arrays import Array
from pollenedge_export.layers import (
    Affine,
    Convolution,
    EdgePad,
    Layer,
    Linear,
    MaxPool,
    Relu,
    Reshape,
)

Shape = tuple[int, ...]


@torch.no_grad()
def lower(branch: nn.Module, shape: Shape) -> tuple[list[Layer], Shape]:
    """Return the layers of a sequence in evaluation mode, and its output's shape per particle."""
    layers: list[Layer] = []
    for module in branch.children():
        after = tuple(module(torch.zeros(1, *shape)).shape[1:])
        match module:
            case nn.Flatten() | nn.Unflatten():
                layers.append(Reshape(shape, after))
            case nn.BatchNorm1d() | nn.BatchNorm2d():
                layers.append(_batch_norm(module, shape))
            case nn.ReplicationPad2d(padding=(left, right, top, bottom)) if (left, top) == (
                right,
                bottom,
            ):
                layers.append(EdgePad(top, left))
            case nn.Conv2d(stride=(1, 1), dilation=(1, 1), groups=1, padding=(0, 0)):
                _add_convolution(layers, module, shape)
            case nn.MaxPool2d(padding=0) if module.stride == module.kernel_size:
                rows, columns = np.broadcast_to(module.kernel_size, 2).tolist()
                layers.append(MaxPool((rows, columns)))
            case nn.ReLU():
                layers.append(Relu())
            case nn.Linear():
                layers.append(Linear(_array(module.weight), _array(module.bias)))
            case nn.Dropout() | nn.Dropout2d():
                pass
            case _:
                raise NotImplementedError(f"cannot export {module}")
        shape = after
    return layers, shape


def _array(tensor: Tensor | None) -> Array:
    if tensor is None:
        raise NotImplementedError("cannot export a layer without a bias or statistics")
    return tensor.detach().double().numpy()


def _batch_norm(norm: nn.BatchNorm1d | nn.BatchNorm2d, shape: Shape) -> Affine:
    scale = _array(norm.weight) / np.sqrt(_array(norm.running_var) + norm.eps)
    shift = _array(norm.bias) - scale * _array(norm.running_mean)
    per_channel = (-1,) + (1,) * (len(shape) - 1)
    return Affine(scale.reshape(per_channel), shift.reshape(per_channel))


def _add_convolution(layers: list[Layer], module: nn.Conv2d, padded: Shape) -> None:
    """Add a convolution, merged with the padding and the batch norm that come just before it."""
    weight, bias, pad = _array(module.weight), _array(module.bias), EdgePad(0, 0)
    if layers and isinstance(layers[-1], EdgePad):
        pad = layers[-1]
        layers.pop()
    if layers and isinstance(norm := layers[-1], Affine):
        # Exact, since repeating an edge and scaling a channel can be done in either order.
        weight, bias = weight * norm.scale, bias + (weight * norm.shift).sum(axis=(1, 2, 3))
        layers.pop()
    channels, rows, columns = padded[0], padded[1] - 2 * pad.rows, padded[2]
    kernel_rows = weight.shape[2]
    if kernel_rows == 1:  # repeated rows give repeated results, so repeat the results
        layers += [EdgePad(0, pad.columns), Convolution(weight, bias), EdgePad(pad.rows, 0)]
    elif rows < kernel_rows:
        folded = _rows_as_channels(weight, rows, pad.rows)
        out, out_rows = len(bias), len(folded) // len(bias)
        out_columns = columns - weight.shape[3] + 1
        layers += [
            EdgePad(0, pad.columns),
            Reshape((channels, rows, columns), (channels * rows, 1, columns)),
            Convolution(folded, np.repeat(bias, out_rows)),
            Reshape((out * out_rows, 1, out_columns), (out, out_rows, out_columns)),
        ]
    else:
        layers += [pad, Convolution(weight, bias)]


def _rows_as_channels(weight: Array, rows: int, padding: int) -> Array:
    """On a map lower than the kernel, several taps read the same row. Sum their weights."""
    out, channels, kernel_rows, kernel_columns = weight.shape
    source = np.pad(np.arange(rows), padding, mode="edge")
    reads = np.lib.stride_tricks.sliding_window_view(source, kernel_rows)  # (out rows, taps)
    folded = np.einsum("oitc,ytr->oyirc", weight, np.eye(rows)[reads])
    return np.asarray(folded).reshape(out * len(reads), channels * rows, 1, kernel_columns)
