"""`classify` as a command, with one worker and with two."""

import subprocess
import sys
from contextlib import ExitStack
from functools import partial

import inputs
from harness import print_heading, print_ratio, race, ready
from services import DaskCluster


def bench_workers(bench):
    def classify(folder, *options):
        tables = ["--particles", "particles.csv", "--counts", "counts.csv"]
        arguments = ["classify", folder, "--model", bench.published.bundle.path, *tables, *options]
        command = [sys.executable, "-m", "pollenedge", *arguments]
        return ready(
            partial(subprocess.run, command, cwd=bench.scratch, capture_output=True, check=True)
        )

    print_heading("The whole classify command, on all cores")
    with ExitStack() as stack:
        one, two = (stack.enter_context(DaskCluster(workers)) for workers in (1, 2))
        for what, source, minutes in (
            ("ordinary air", inputs.NOVI_SAD, 4000),
            ("pollen-rich air", inputs.MADE_UP, 400),
        ):
            folder = inputs.repeated(
                bench.scratch / what, inputs.frames_of(source), minutes, level=1
            )
            alone_s, local_s, one_s, two_s = race(
                classify(folder, "--workers", "1"),
                classify(folder, "--workers", "2"),
                classify(folder, "--scheduler", one.address),
                classify(folder, "--scheduler", two.address),
                rounds=2,
            )
            print_ratio(
                f"{minutes:,} minutes of {what}, two local workers", local_s, "one process", alone_s
            )
            print_ratio("  two Dask workers", two_s, "one Dask worker", one_s, 1 / 1.7)
