"""`classify`."""

from argparse import Namespace
from contextlib import ExitStack, closing
from pathlib import Path

from pollenedge.cli.common import Commands, add_command
from pollenedge.errors import FileError, PollenedgeError
from pollenedge.times import PERIODS_S


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "classify", classify)
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="files or folders")
    parser.add_argument("--model", type=Path, required=True, metavar="BUNDLE")
    parser.add_argument("--particles", type=Path, metavar="OUT.csv", help="a row for every frame")
    parser.add_argument("--probabilities", action="store_true", help="add a column for each class")
    parser.add_argument("--counts", type=Path, metavar="OUT.csv", help="a row for every period")
    parser.add_argument("--period", choices=PERIODS_S, default="1h", help="(default: 1h)")
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help="count and flag as that station does"
    )


def classify(args: Namespace) -> int:
    """Classify files, and write their particles and counts as CSV.

    Exits with 1 if a file could not be counted; the others still are.
    """
    from pollenedge.model.bundle import load_bundle
    from pollenedge.offline.job import ClassifyJob, named_files
    from pollenedge.offline.summary import print_summary
    from pollenedge.offline.tables import ParticlesTable, write_counts
    from pollenedge.outputs import check_outputs, open_output
    from pollenedge.pipeline import Pipeline
    from pollenedge.settings import Rules
    from pollenedge.settings_file import load_settings
    from pollenedge.terminal import console, progress_bar

    _check_arguments(args)
    check_outputs([args.particles, args.counts], [*args.paths, *filter(None, [args.config])])
    rules = load_settings(args.config, Rules) if args.config else Rules()
    bundle = load_bundle(args.model)
    total = sum(1 for _ in named_files(args.paths))
    if not total:
        raise FileError(args.paths[0], "it holds no .zip, .raw or .json files")
    with ExitStack() as stack:
        particles = None
        if args.particles:
            file = stack.enter_context(open_output(args.particles))
            particles = ParticlesTable(file, bundle, probabilities=args.probabilities)
        counts = stack.enter_context(open_output(args.counts)) if args.counts else None
        progress = stack.enter_context(progress_bar())
        job = ClassifyJob(Pipeline(bundle, rules), particles, progress.console.print)
        stack.enter_context(closing(job))
        for path, name in progress.track(named_files(args.paths), total, description="Files"):
            job.add(path, name)
        if counts:
            write_counts(counts, bundle.class_names, job.periods(args.period))
        overall = job.overall()
    print_summary(console(), job.totals, overall)
    return 1 if job.totals.unreadable or job.totals.held else 0


def _check_arguments(args: Namespace) -> None:
    if args.probabilities and not args.particles:
        raise PollenedgeError("--probabilities adds columns to --particles, which is missing")
    for table in filter(None, (args.particles, args.counts)):
        if table.suffix.lower() == ".json":  # as an input in one of the folders may be
            raise FileError(table, "the tables are CSV; name it .csv")
    for path in args.paths:
        if not path.exists():
            raise FileError(path, "no such file or folder")
