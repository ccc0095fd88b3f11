"""A table of concentrations, hour by hour."""

from pathlib import Path

import numpy as np

from pollenedge.arrays import Array
from pollenedge.errors import FileError, nearest_hint
from pollenedge.tables.dated import DatedTable, TimeOptions, plain_name
from pollenedge.tables.typed import TypedTable, is_number

HOUR_S = 3600

_OURS = "per_m3_"
_TAXON_COLUMN = ("taxon", "taxa", "species", "pollen", "pollen type", "component", "class")
_VALUE_COLUMN = ("value", "concentration", "conc", "")  # a heading that is only a unit has no name
_MOSTLY = 0.75


class Series:
    def __init__(
        self,
        path: Path,
        times: TimeOptions,
        *,
        sheet: str | None = None,
        station: str | None = None,
        shift_s: int = 0,
    ) -> None:
        self.path, self._shift_s = path, shift_s
        self._dated = dated = DatedTable(TypedTable(path, sheet), times)
        self._places = self._of_station(station)
        self.step_h = max(dated.step_s // HOUR_S, 1)
        self.negatives = 0
        """How many values read so far were below zero, and so taken for codes of a gap."""
        self._headings = {cell.casefold(): place for place, cell in enumerate(dated.heading.cells)}
        self.is_ours = "volume_m3" in self._headings and f"{_OURS}total_pollen" in self._headings
        self.taxa = self._find_taxa()
        """For each name, its column and its rows."""
        marks = (dated.rows[p].cell(c) for c in dated.columns("simulated") for p in self._places)
        self.simulated = any(mark.casefold() not in ("false", "0", "no", "") for mark in marks)
        starts = self._starts(self._places)
        self.hours = range(int(starts.min()) // HOUR_S, int(starts.max()) // HOUR_S + self.step_h)
        self.first_hour_of_row = int(np.bincount(starts // HOUR_S % self.step_h).argmax())

    def concentrations(self, names: list[str], hours: range) -> Array:
        """Of these taxa together; NaN in an hour that lacks any of them."""
        return np.asarray(sum(self._means(*self.taxa[name], hours) for name in names))

    def unscaled(self, names: list[str], hours: range) -> Array:
        """Our own tables have the station's scales in them already, but also the bare counts."""
        if not (self.is_ours and all(f"count_{n}".casefold() in self._headings for n in names)):
            return self.concentrations(names, hours)
        counts = np.sum([self.sums(f"count_{name}", hours) for name in names], axis=0)
        volumes = self.sums("volume_m3", hours)
        return np.asarray(counts / np.where(volumes > 0, volumes, np.nan))

    def sums(self, heading: str, hours: range) -> Array:
        """Of one of our columns that add up. A row of several hours is shared out among them."""
        values = self._numbers(self._headings[heading.casefold()], self._places)
        values[self._weights(self._places) == 0] = np.nan
        total, rows = self._spread(values, np.ones(len(values)), self._places, hours)
        return np.where(rows > 0, total / self.step_h, np.nan)

    def _means(self, column: int, places: list[int], hours: range) -> Array:
        weights = self._weights(places)
        total, weight = self._spread(self._numbers(column, places), weights, places, hours)
        return np.asarray(total / np.where(weight > 0, weight, np.nan))

    def _spread(
        self, values: Array, weights: Array, places: list[int], hours: range
    ) -> tuple[Array, Array]:
        """The weighted sum in each hour, and the weight."""
        starts, is_known = self._starts(places), ~np.isnan(values)
        is_known &= self._without_repeats(starts, values, places)
        which = (starts[is_known] // HOUR_S - hours.start)[:, None] + np.arange(self.step_h)
        inside = (which >= 0) & (which < len(hours))
        total, weight = (
            np.bincount(which[inside], part[is_known].repeat(inside.sum(axis=1)), len(hours))
            for part in (values * weights, weights)
        )
        return total, weight

    def _starts(self, places: list[int]) -> Array:
        starts = np.array(self._dated.starts(places), np.int64) + self._shift_s
        is_hourly = self._dated.step_s >= HOUR_S
        return (starts + HOUR_S // 2) // HOUR_S * HOUR_S if is_hourly else starts

    def _without_repeats(self, starts: Array, values: Array, places: list[int]) -> Array:
        first_at: dict[int, int] = {}
        is_first = np.zeros(len(starts), bool)
        for row in np.flatnonzero(~np.isnan(values)).tolist():
            first = first_at.setdefault(int(starts[row]), row)
            is_first[row] = first == row
            if values[first] != values[row]:
                one, other = (self._dated.rows[places[i]] for i in (first, row))
                cause = f"it has the time of line {one.line} but another value"
                raise self._dated.table.error(
                    other, f"{cause}; if that is local time, give --timezone"
                )
        return is_first

    def _weights(self, places: list[int]) -> Array:
        if "covered_s" not in self._headings:
            return np.ones(len(places))
        covered_s = np.nan_to_num(self._numbers(self._headings["covered_s"], places))
        # Which hours of a longer row were measured is not known, so it must have enough of them.
        least_s = _MOSTLY * self._dated.step_s if self.step_h > 1 else 0
        return np.where(covered_s >= least_s, covered_s, 0)

    def _numbers(self, column: int, places: list[int]) -> Array:
        table, rows = self._dated.table, self._dated.rows
        values = np.array([table.number(rows[place], column) for place in places], float)
        self.negatives += int((values < 0).sum())
        return np.where(values < 0, np.nan, values)

    def _of_station(self, wanted: str | None) -> list[int]:
        rows, columns = self._dated.rows, self._dated.columns("station", "site")
        names = [row.cell(columns[0]).lstrip("'") if columns else "" for row in rows]
        known = sorted(set(filter(None, names)))
        if len(known) > 1 and wanted not in known:
            hint = nearest_hint(wanted or "", known)
            raise FileError(self.path, f"it has several stations, so give --station; {hint}")
        return [place for place, name in enumerate(names) if len(known) < 2 or name == wanted]

    def _find_taxa(self) -> dict[str, tuple[int, list[int]]]:
        dated, places = self._dated, self._places
        headings = {
            i: cell for i, cell in enumerate(dated.heading.cells) if i not in dated.time_columns
        }
        if self.is_ours:
            named = [
                (cell[len(_OURS) :], i)
                for i, cell in headings.items()
                if cell.lower().startswith(_OURS)
            ]
            return {name: (column, places) for name, column in named}
        for column in dated.columns(*_TAXON_COLUMN):
            cells = [dated.rows[place].cell(column) for place in places]
            if any(map(is_number, cells)):
                continue
            others = [i for i, cell in headings.items() if cell and i != column]
            values = [i for i in others if dated.names[i] in _VALUE_COLUMN] or others
            if len(values) == 1:  # a row for each taxon and time
                taxa: dict[str, tuple[int, list[int]]] = {}
                spelt: dict[str, str] = {}
                for place, cell in zip(places, cells, strict=True):
                    name = spelt.setdefault(cell.casefold(), cell)
                    taxa.setdefault(name, (values[0], []))[1].append(place)
                return taxa
        found: dict[str, tuple[int, list[int]]] = {}
        for column, cell in headings.items():
            if cell and any(is_number(dated.rows[place].cell(column)) for place in places):
                if twin := next(
                    (name for name in found if plain_name(name) == plain_name(cell)), None
                ):
                    raise dated.table.error(dated.heading, f"{twin!r} heads two columns")
                found[cell] = column, places
        if not found:
            raise FileError(self.path, "no column beside the dates holds numbers")
        return found
