"""Timing, inputs, and the baselines that every figure is a ratio of."""

import os
import statistics
import time
import warnings
import zipfile
from contextlib import contextmanager, nullcontext
from pathlib import Path

import torch

from pollenedge.features.extract import extract_features
from pollenedge.frames.files import read_frames
from pollenedge.model.runtime import Graph
from pollenedge.simulator.instrument import Simulator

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
CHECKPOINT = DATA / "published-model" / "novi-sad-26.pth"
NOVI_SAD = DATA / "instrument" / "D_000001996_201804140000.zip"
MADE_UP = DATA / "expected" / "D_000000001_201904141200.zip"
NOON = 1_555_243_200


@contextmanager
def one_core():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    torch.set_num_threads(1)
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def seconds(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def ready(job):
    """A job for `race` that needs no set-up."""
    return lambda: nullcontext(job)


def race(*set_ups, for_s=3.0):
    """Each job's median time. They take turns, so that a slow spell of the machine hits all.

    A set-up returns a context manager that gives the job, and is not timed.
    """
    times = [[] for _ in set_ups]
    deadline = time.perf_counter() + for_s
    while len(times[0]) < 4 or time.perf_counter() < deadline:
        for set_up, taken in zip(set_ups, times, strict=True):
            with set_up() as job:
                taken.append(seconds(job))
    return [statistics.median(taken[1:]) for taken in times]


def simulated(folder, minutes, **rates):
    simulator = Simulator(seed=7, instrument=3)
    starts = range(NOON, NOON + 60 * minutes, 60)
    return [simulator.write(folder, start, simulator.air(start, **rates)) for start in starts]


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

    return ready(run)


def print_row(what, ours_s, baseline=None, baseline_s=None):
    beside = (
        f"  {baseline:<16}{baseline_s * 1e3:>8.1f} ms{ours_s / baseline_s:>7.2f}"
        if baseline
        else ""
    )
    print(f"{what:<60}{ours_s * 1e3:>8.1f} ms{beside}", flush=True)
