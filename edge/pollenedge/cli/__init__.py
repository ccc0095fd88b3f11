"""The `pollenedge` command. Each subcommand imports what it needs only when it runs."""

import argparse
import io
import os
import sys
from collections.abc import Sequence

from pollenedge import __version__
from pollenedge.cli import (
    audit,
    classify,
    compare,
    counts,
    explain,
    flagged,
    models,
    operating,
    simulate,
    station,
    streams,
    training,
    watch,
)
from pollenedge.support.errors import PollenedgeError


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pollenedge", description="Pollen counts from a Plair Rapid-E, in real time."
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    groups = (
        station,
        operating,
        watch,
        counts,
        classify,
        compare,
        flagged,
        explain,
        simulate,
        streams,
        training,
        audit,
        models,
    )
    for module in groups:
        module.add_commands(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the locale
    parser = build_parser()
    args = parser.parse_args(arguments)
    if args.version:
        print("pollenedge", __version__)
        return 0
    if "handler" not in args:
        parser.print_help()
        return 2
    try:
        return int(args.handler(args) or 0)
    except BrokenPipeError:  # as under `| head`; keep Python from complaining at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except PollenedgeError as error:
        print(f"error: {error}", file=sys.stderr)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error
        print(f"error: {cause}", file=sys.stderr)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    return 1
