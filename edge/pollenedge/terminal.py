"""What commands show a person. Names from files are never read as markup."""

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table

SIMULATED_NOTICE = "SIMULATED: the model or the particles are made up. This is no measurement."


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def progress_bar() -> Progress:
    """A bar on standard error, shown only on a terminal."""
    errors = console(stderr=True)
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=errors,
        transient=True,
        redirect_stdout=False,
        disable=not errors.is_terminal,
    )


def plain_table(first: str, *numeric: str) -> Table:
    table = Table(first, box=None, pad_edge=False)
    for heading in numeric:
        table.add_column(heading, justify="right")
    return table
