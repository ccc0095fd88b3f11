"""onnxruntime, set up for a small computer that has other work to do."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, on import

import numpy as np
import onnxruntime

from pollenedge.arrays import Array, Inputs

CHUNK = 32
"""Particles per run. More is no faster, and the runtime's arena grows with the largest run."""


class Graph:
    def __init__(self, onnx_model: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1  # idle threads would spin
        options.enable_mem_pattern = False  # it reserves a block for every batch size that it meets
        options.log_severity_level = 4  # failures come back as exceptions
        self._session = onnxruntime.InferenceSession(
            onnx_model, options, providers=["CPUExecutionProvider"]
        )
        self._outputs = [output.name for output in self._session.get_outputs()]

    def run(self, inputs: Inputs) -> dict[str, Array]:
        return dict(zip(self._outputs, self._session.run(self._outputs, inputs), strict=True))

    def run_rows(self, inputs: Inputs) -> dict[str, Array]:
        """Run on any positive number of particles, a chunk at a time."""
        count = len(next(iter(inputs.values())))
        chunks = [
            self.run({name: array[start : start + CHUNK] for name, array in inputs.items()})
            for start in range(0, count, CHUNK)
        ]
        return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in self._outputs}
