"""One line per event on standard error, in a form that both people and the journal can read."""

import logging
import sys
from typing import cast

import structlog
from structlog.typing import FilteringBoundLogger, Processor


def make_logger(level: int = logging.INFO) -> FilteringBoundLogger:
    processors: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="%Y-%m-%dT%H:%M:%SZ"),
        structlog.dev.ConsoleRenderer(
            colors=sys.stderr.isatty(),
            sort_keys=False,
            repr_native_str=True,  # a line break in a file's name must not start a log line
            exception_formatter=structlog.dev.plain_traceback,  # the default prints variables
        ),
    ]
    logger = structlog.wrap_logger(
        structlog.WriteLogger(sys.stderr), processors, structlog.make_filtering_bound_logger(level)
    )
    return cast(FilteringBoundLogger, logger.bind())
