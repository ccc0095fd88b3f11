"""`make bench`: each feature beside its baseline, on one core. docs/performance.md has results."""

import os
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from harness import accepted_inputs, pin_to_one_core, plain_path, print_row, race, straight_export

from pollenedge.model.bundle import load_bundle
from pollenedge.offline.job import ClassifyJob
from pollenedge.offline.tables import ParticlesTable, write_counts
from pollenedge.pipeline import Pipeline
from pollenedge.settings import Rules
from pollenedge.simulator.instrument import Simulator
from pollenedge_export.bundles import import_checkpoint
from pollenedge_training.published import load_checkpoint

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
CHECKPOINT = DATA / "published-model" / "novi-sad-26.pth"
NOVI_SAD = DATA / "instrument" / "D_000001996_201804140000.zip"
MADE_UP = DATA / "expected" / "D_000000001_201904141200.zip"
NOON = 1_555_243_200


def classify(paths, bundle):
    """All that `classify` does once its model is loaded, both tables included."""
    with open(os.devnull, "w") as sink:
        particles = ParticlesTable(sink, bundle, probabilities=False)
        with closing(ClassifyJob(Pipeline(bundle, Rules()), particles, print)) as job:
            for path in paths:
                job.add(path, path.name)
            write_counts(sink, bundle.class_names, job.periods("1h"))


def simulated(folder, minutes, **rates):
    simulator = Simulator(seed=7, instrument=3)
    starts = range(NOON, NOON + 60 * minutes, 60)
    return [simulator.write(folder, start, simulator.air(start, **rates)) for start in starts]


def main(scratch):
    import_checkpoint(CHECKPOINT, CHECKPOINT.with_name("classes.txt"), scratch / "model")
    bundle, (network, _) = load_bundle(scratch / "model"), load_checkpoint(CHECKPOINT)
    recipe = bundle.manifest.recipe
    [inputs] = accepted_inputs(MADE_UP, recipe)
    straight = straight_export(network, inputs, scratch)
    print(f"{'':<52}{'ours':>12}  {'baseline':<28}{'ratio':>7}")

    for what, paths in {
        "the real Novi Sad minute": [NOVI_SAD],
        "the made-up, pollen-rich minute": [MADE_UP],
        "100 simulated minutes of ordinary air": simulated(scratch / "air", 100),
        "a simulated minute at the cap": simulated(scratch / "cap", 1, dust=0, pollen=4800),
    }.items():
        ours, plain = race(lambda p=paths: classify(p, bundle), plain_path(paths, recipe, straight))
        print_row(f"classify, {what}", ours, "plain path", plain)

    ours, plain = race(lambda: bundle.predict(inputs), lambda: straight.run_rows(inputs))
    print_row("the published network alone, 209 particles", ours, "straight export", plain)


if __name__ == "__main__":
    if not CHECKPOINT.exists():
        sys.exit(f"skipped: the benchmarks need the reference data in {DATA}")
    pin_to_one_core()
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
