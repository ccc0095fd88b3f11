"""`make bench`: each feature beside its baseline. docs/performance.md has the results."""

import json
import os
import statistics
import sys
import tempfile
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import harness
from harness import CHECKPOINT, MADE_UP, NOVI_SAD, print_row, race, ready, seconds, simulated
from pollenedge.explain.gradients import IntegratedGradients
from pollenedge.frames.files import read_frames
from pollenedge.model.bundle import load_bundle
from pollenedge.offline.job import ClassifyJob
from pollenedge.offline.tables import ParticlesTable, write_counts
from pollenedge.pipeline import Pipeline
from pollenedge.settings import Rules
from pollenedge_export.bundles import import_checkpoint
from pollenedge_training.attribution import captum_attributions
from pollenedge_training.published import load_checkpoint
from station import bench_station


@contextmanager
def classify(paths, bundle):
    """All that `classify` does once its model and its store are open, with both tables."""
    with open(os.devnull, "w") as sink:
        particles = ParticlesTable(sink, bundle, probabilities=False)
        with closing(ClassifyJob(Pipeline(bundle, Rules()), particles, print)) as job:

            def run():
                for path in paths:
                    job.add(path, path.name)
                write_counts(sink, bundle.class_names, job.periods("1h"))

            yield run


def bench_classify(bundle, straight, scratch):
    for what, paths in {
        "the real Novi Sad minute": [NOVI_SAD],
        "the made-up, pollen-rich minute": [MADE_UP],
        "100 simulated minutes of ordinary air": simulated(scratch / "air", 100),
        "a simulated minute at the cap": simulated(scratch / "cap", 1, dust=0, pollen=4800),
    }.items():
        plain = harness.plain_path(paths, bundle.manifest.recipe, straight)
        ours_s, plain_s = race(partial(classify, paths, bundle), plain)
        print_row(f"classify, {what}", ours_s, "plain path", plain_s)


def bench_explanations(bundle, network, inputs):
    gradients, times = IntegratedGradients(bundle), []
    for row, label in enumerate(bundle.predict(inputs).probabilities.argmax(axis=1)[:100].tolist()):
        particle = {name: array[row : row + 1] for name, array in inputs.items()}
        jobs = (
            partial(gradients.attribute, particle, label, 50),
            partial(gradients.attribute, particle, label),
            partial(captum_attributions, network, particle, label, 50),
        )
        times.append([seconds(job) for job in jobs])
    fifty, default, captum = map(statistics.mean, zip(*times[1:], strict=True))
    print_row("attributions in 50 steps, mean", fifty, "Captum, 50 steps", captum)
    print_row("attributions to a gap of 1%, mean", default, "Captum, 50 steps", captum)


def bench_json(scratch):
    [frames], path = read_frames(MADE_UP), scratch / "Taxon.json"
    particles = [
        {
            "Timestamp": "2019-04-14 12:00:03.76",
            "Scattering": {"Image": frames.image_rows([i])[0].ravel().tolist()},
            "Spectrometer": frames.spectra([i]).ravel().tolist(),
            "Lifetime": frames.lifetimes([i]).ravel().tolist(),
        }
        for i in range(len(frames))
    ]
    path.write_text(json.dumps(particles * 4))
    ours_s, theirs_s = race(
        ready(lambda: list(read_frames(path))), ready(lambda: json.loads(path.read_bytes()))
    )
    print_row("reading 1,000 particles of JSON", ours_s, "json.load", theirs_s)


def main(scratch):
    import_checkpoint(CHECKPOINT, CHECKPOINT.with_name("classes.txt"), scratch / "model")
    bundle, (network, _) = load_bundle(scratch / "model"), load_checkpoint(CHECKPOINT)
    [inputs] = harness.accepted_inputs(MADE_UP, bundle.manifest.recipe)
    straight = harness.straight_export(network, inputs, scratch)
    print(f"{'On one core':<60}{'ours':>11}  {'baseline':<27}{'ratio':>7}")
    with harness.one_core():
        bench_classify(bundle, straight, scratch)
        ours_s, straight_s = race(
            ready(lambda: bundle.predict(inputs)), ready(lambda: straight.run_rows(inputs))
        )
        print_row(
            "the published network alone, 209 particles", ours_s, "straight export", straight_s
        )
        bench_explanations(bundle, network, inputs)
        bench_json(scratch)
    print("\nThe daemon on one core, through Mosquitto")
    bench_station(bundle, straight, scratch)


if __name__ == "__main__":
    if not CHECKPOINT.exists():
        sys.exit(f"skipped: the benchmarks need the reference data in {harness.DATA}")
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
