"""What commands show a person. Names from files are never read as markup."""

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TaskID,
    TextColumn,
    TimeRemainingColumn,
)
from rich.table import Table

from pollenedge.counting.messages import Concentration, Counts
from pollenedge.support.outputs import readable

SIMULATED_NOTICE = "SIMULATED: the model or the particles are made up. This is no measurement."

_LINE_EVERY_S = 15


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


class _Progress(Progress):
    _printed_s = 0.0

    def advance(self, task_id: TaskID, advance: float = 1) -> None:
        super().advance(task_id, advance)
        if self.disable and (task := self._tasks[task_id]).total:
            elapsed_s = task.elapsed or 0
            if elapsed_s > self._printed_s + _LINE_EVERY_S:
                self._printed_s = elapsed_s
                self.console.print(f"{task.description}: {task.completed:,} of {task.total:,}")


def progress_bar() -> Progress:
    """On standard error: a bar on a terminal, and otherwise a line now and then."""
    errors = console(stderr=True)
    return _Progress(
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


def taxa_table(counts: Counts, most: int | None = None) -> Table:
    """The classes that were seen, most common first, and the pollen total."""
    table = plain_table("Class", "Count", "Per m³", "95% interval")
    for name, taxon in sorted(counts.taxa.items(), key=lambda item: -item[1].count)[:most]:
        if taxon.count:
            table.add_row(name, *_figures(taxon))
    table.add_row("Total pollen", *_figures(counts.total_pollen), style="bold")
    return table


def _figures(taxon: Concentration) -> tuple[str, str, str]:
    if taxon.per_m3 is None or taxon.low is None or taxon.high is None:
        return f"{taxon.count:,}", "not measured", ""
    interval = f"{readable(taxon.low)} to {readable(taxon.high)}"
    return f"{taxon.count:,}", readable(taxon.per_m3), interval
