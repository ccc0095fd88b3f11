"""Counts as a person reads them."""

from rich.console import Console
from rich.table import Table

from pollenedge.counting.report import Concentration, Counts
from pollenedge.offline.job import FileTotals
from pollenedge.terminal import SIMULATED_NOTICE, plain_table


def print_summary(out: Console, totals: FileTotals, counts: Counts | None) -> None:
    if counts and counts.simulated:
        out.print(SIMULATED_NOTICE, style="bold yellow")
    notes = {
        "unreadable": totals.unreadable,
        "left out of the counts for their clock": totals.held,
        f"damaged (frames lost: {totals.lost_frames:,})": totals.damaged,
    }
    files = [f"{totals.read:,} read", *(f"{n:,} {note}" for note, n in notes.items() if n)]
    out.print(f"Files      {', '.join(files)}")
    if counts is None:
        out.print("Nothing was counted.")
        return
    out.print(f"Model      {counts.model.name}")
    out.print(f"Time       {counts.start} to {counts.end}")
    out.print(f"Measured   {counts.covered_s / 60:,.1f} min, {counts.volume_m3:.4g} m³ of air")
    funnel = (
        f"{counts.detected:,} detected, {counts.accepted:,} accepted, {totals.flagged:,} flagged"
    )
    out.print(f"Particles  {funnel}")
    if totals.repeated_frames:
        out.print(f"Repeats    {totals.repeated_frames:,} frames came again and count once")
    if counts.rejected:
        by_size = sorted(counts.rejected.items(), key=lambda item: -item[1])
        out.print("Rejected   " + ", ".join(f"{n:,} {reason}" for reason, n in by_size))
    if counts.unassigned:
        out.print(f"Unassigned {counts.unassigned:,} under their threshold or out of season")
    if counts.quality:
        out.print(f"Quality    {', '.join(counts.quality)}")
    out.print()
    out.print(taxa_table(counts))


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


def readable(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"
