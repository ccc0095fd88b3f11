"""`classify` as a command, with one worker and with two."""

import os
import subprocess
import sys

import inputs
from harness import print_heading, print_ratio, seconds
from services import DaskCluster


def bench_workers(bench):
    def classify(folder, *options):
        tables = ["--particles", "particles.csv", "--counts", "counts.csv"]
        arguments = ["classify", folder, "--model", bench.published.bundle.path, *tables, *options]
        command = [sys.executable, "-m", "pollenedge", *arguments]
        return seconds(
            lambda: subprocess.run(command, cwd=bench.scratch, capture_output=True, check=True)
        )

    def on_cluster(folder, workers):
        with DaskCluster(workers) as cluster:  # one at a time, as even an idle one takes its share
            return classify(folder, "--scheduler", cluster.address)

    print_heading("The whole classify command, on all cores")
    for what, source, minutes in (
        ("ordinary air", inputs.NOVI_SAD, 6000),
        ("pollen-rich air", inputs.MADE_UP, 600),
    ):
        folder = inputs.repeated(bench.scratch / what, inputs.frames_of(source), minutes, level=1)
        os.sync()
        alone_s, local_s = (classify(folder, "--workers", count) for count in "12")
        one_s, two_s = (on_cluster(folder, count) for count in (1, 2))
        print_ratio(
            f"{minutes:,} minutes of {what}, two local workers", local_s, "one process", alone_s
        )
        print_ratio("  two Dask workers", two_s, "one Dask worker", one_s, 1 / 1.7)
