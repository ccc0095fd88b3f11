"""Timing, and the baselines that every figure is a ratio of."""

import os
import time
import warnings
import zipfile

import torch

from pollenedge.features.extract import extract_features
from pollenedge.frames.files import read_frames
from pollenedge.model.runtime import Graph


def pin_to_one_core():
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    torch.set_num_threads(1)


def race(*jobs, seconds=3.0):
    """Each job's median time. They take turns, so that a slow spell of the machine hits all."""
    times = [[] for _ in jobs]
    for job in jobs:
        job()
    deadline = time.perf_counter() + seconds
    while len(times[0]) < 3 or time.perf_counter() < deadline:
        for job, taken in zip(jobs, times, strict=True):
            start = time.perf_counter()
            job()
            taken.append(time.perf_counter() - start)
    return [sorted(taken)[len(taken) // 2] for taken in times]


def straight_export(network, inputs, scratch):
    """The network as torch.onnx writes it, on onnxruntime with the station's options."""
    path, names = scratch / "straight.onnx", network.input_names
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.eval(),
            network.tensors(inputs),
            path,
            input_names=names,
            dynamic_axes={name: {0: "n"} for name in names},
            dynamo=False,
        )
    return Graph(path.read_bytes())


def accepted_inputs(path, recipe):
    batches = (extract_features(frames, recipe).inputs for frames in read_frames(path))
    return [inputs for inputs in batches if len(inputs["size"])]


def plain_path(paths, recipe, straight):
    """zipfile's read of the files, and the straight export on their accepted particles."""
    prepared = [(path, accepted_inputs(path, recipe)) for path in paths]

    def run():
        for path, batches in prepared:
            with zipfile.ZipFile(path) as archive:
                archive.read(archive.namelist()[0])
            for inputs in batches:
                straight.run_rows(inputs)

    return run


def print_row(what, ours_s, baseline, baseline_s):
    print(
        f"{what:<52}{ours_s * 1e3:>9.1f} ms  {baseline:<16}{baseline_s * 1e3:>9.1f} ms"
        f"{ours_s / baseline_s:>7.2f}",
        flush=True,
    )
