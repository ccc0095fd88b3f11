"""Find the heading, the rows and their times in a table of values by date."""

import re
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import pairwise
from typing import NamedTuple

from pollenedge.errors import FileError
from pollenedge.tables.dates import (
    Clock,
    DateOrder,
    Stamp,
    parse_clock,
    parse_serial,
    parse_stamp,
    settle_days,
)
from pollenedge.tables.typed import Row, TypedTable, is_number

_HOUR_S, _DAY_S = 3600, 86400
_ROWS_TRIED = 200
_UNIT = re.compile(r"[(\[].*?[)\]]|\b(?:\w+ ?(?:/|per) ?)?m\^?-?3\b|\butc\b")
_TIME_OF_DAY = ("time", "hour", "hours", "hr", "start time", "heure", "zeit", "uhrzeit", "stunde")
_END = ("end", "to", "until", "stop", "end time", "end date", "endtime")
_SUMMARY = re.compile(r"[^\W\d]", re.IGNORECASE)  # such as Total or Mean


class TimeOptions(NamedTuple):
    zone: tzinfo = UTC
    """Of times that name none."""
    order: DateOrder | None = None


def plain_name(heading: str) -> str:
    """Without case, units and punctuation."""
    return " ".join(re.sub(r"[\W_]+", " ", _UNIT.sub("", heading.casefold())).split())


class DatedTable:
    def __init__(self, table: TypedTable, options: TimeOptions) -> None:
        self.table, self._options = table, options
        self._dates = _find_dates(table)
        self.heading, column = _find_heading(table, self._dates.first_row), self._dates.columns[0]
        self.names = [plain_name(cell) for cell in self.heading.cells]
        self._clock_column = next((i for i in self.columns(*_TIME_OF_DAY) if i != column), None)
        self._end_column = next((i for i in self.columns(*_END) if i != column), None)
        self.time_columns = {column, self._clock_column, self._end_column}
        self.time_columns |= set(self.columns("year", "month", "day"))
        self.rows, stamps = self._read_rows(table.rows[table.rows.index(self.heading) + 1 :])
        self._local = self._local_times(stamps, self._dates.text)
        self.step_s = self._step_s()
        """How long a row lasts."""
        # Hours that run from 1 to 24 are named after their end.
        clocks = {stamp.clock.seconds for stamp in stamps}
        by_end = (_DAY_S in clocks and 0 not in clocks) or column in self.columns(*_END)
        self._local = [(time - timedelta(0, self.step_s * by_end), o) for time, o in self._local]

    def columns(self, *names: str) -> list[int]:
        return [place for place, name in enumerate(self.names) if name in names]

    def starts(self, places: list[int]) -> list[int]:
        """Unix times of some rows. A local time that comes twice is summer time, then winter's."""
        seen, starts = set[datetime](), []
        for time, offset_s in (self._local[place] for place in places):
            if offset_s is None:
                zoned = time.replace(tzinfo=self._options.zone, fold=time in seen)
                starts.append(int(zoned.timestamp()))
                seen.add(time)
            else:
                starts.append(int(time.timestamp()) - offset_s)
        return starts

    def _read_rows(self, below: list[Row]) -> tuple[list[Row], list[Stamp]]:
        rows, stamps = [], list[Stamp]()
        for row in below:
            text = self._dates.text(row)
            clock = "" if self._clock_column is None else row.cell(self._clock_column)
            if stamps and clock and not text:  # the date stands beside a day's first hour alone
                stamp: Stamp | None = stamps[-1]
            else:
                stamp = self._dates.parse(text)
            if stamp is None:
                is_remark = not any(map(is_number, row.cells)) and not re.match(r"\d", text)
                if is_remark or (
                    _SUMMARY.match(next(filter(None, row.cells))) and not re.search(r"\d", text)
                ):
                    continue
                raise self.table.error(row, f"{text!r} is not a date like 2019-04-19 13:00")
            if self._clock_column is not None:
                stamp = stamp._replace(clock=self._time_of_day(row, clock))
            rows.append(row)
            stamps.append(stamp)
        return rows, stamps

    def _time_of_day(self, row: Row, text: str) -> Clock:
        whole = parse_stamp(text)
        if (clock := whole.clock if whole else parse_clock(text)) is None:
            raise self.table.error(row, f"{text!r} is not a time like 13:00")
        return clock

    def _local_times(
        self, stamps: list[Stamp], text: Callable[[Row], str]
    ) -> list[tuple[datetime, int | None]]:
        def fail(place: int, cause: str) -> FileError:
            return self.table.error(self.rows[place], f"{text(self.rows[place])!r} {cause}")

        return [
            (datetime(*day.timetuple()[:3], tzinfo=UTC) + timedelta(0, seconds), offset_s)
            for day, (*_, (seconds, offset_s)) in zip(
                settle_days(stamps, self._options.order, fail), stamps, strict=True
            )
        ]

    def _step_s(self) -> int:
        times = [time for time, _ in self._local]
        gaps = [b - a for a, b in pairwise(sorted(set(times)))]
        usual_s = min(_most_common_s(gaps), _DAY_S) if gaps else 0
        if (column := self._end_column) is not None:
            ends = [self._dates.parse(row.cell(column)) for row in self.rows]
            if all(ends):
                local = self._local_times([*filter(None, ends)], lambda row: row.cell(column))
                lengths = [end - start for (end, _), start in zip(local, times, strict=True)]
                usual_s = _most_common_s(lengths) or usual_s
        if usual_s <= 0:
            raise FileError(self.table.path, "its rows do not show how long a period is")
        return usual_s


def _most_common_s(lengths: list[timedelta]) -> int:
    """A drum that is changed by hand gives lengths of about a day, or about two hours."""
    seconds = (int(length.total_seconds()) for length in lengths)
    rounded = Counter(s if s < 0.9 * _HOUR_S else round(s / _HOUR_S) * _HOUR_S for s in seconds)
    return min(rounded, key=lambda s: (-rounded[s], s))


class _Dates(NamedTuple):
    columns: list[int]
    """One, or those of year, month and day."""
    parse: Callable[[str], Stamp | None]
    first_row: int

    def text(self, row: Row) -> str:
        return "-".join(map(row.cell, self.columns)).strip("-")


def _find_dates(table: TypedTable) -> _Dates:
    sample = table.rows[:_ROWS_TRIED]
    for place, row in enumerate(sample):
        names = [plain_name(cell) for cell in row.cells]
        if {"year", "month", "day"} <= set(names):
            parts = [names.index(name) for name in ("year", "month", "day")]
            return _Dates(parts, parse_stamp, place + 1)
    for parse in (parse_stamp, parse_serial):
        dated = [[i for i, cell in enumerate(row.cells) if parse(cell)] for row in sample]
        found = Counter(column for columns in dated for column in columns)
        column = min(
            found, key=lambda column: (-2 * found[column] // max(found.values()), column), default=0
        )
        # A title may hold a date too, but no number beside it.
        for place, (row, columns) in enumerate(zip(sample, dated, strict=True)):
            others = (cell for i, cell in enumerate(row.cells) if i not in columns)
            is_followed = column in next(iter(dated[place + 1 :]), [])
            if column in columns and (is_followed or any(map(is_number, others))):
                if parse is parse_serial and 2 * found[column] < len(sample) - place:
                    break
                return _Dates([column], parse, place)
    raise FileError(table.path, "no column holds dates like 2019-04-19 13:00, one for each row")


def _find_heading(table: TypedTable, first_values: int) -> Row:
    """Of the rows above the values, the last that has the most names. Units are no names."""

    def names(row: Row) -> int:
        return sum(bool(plain_name(cell)) and not is_number(cell) for cell in row.cells)

    above = [row for row in table.rows[:first_values] if names(row) and len(row.cells) > 1]
    if not above:
        raise FileError(table.path, "there is no heading above the values to name the columns")
    width = max(len(row.cells) for row in table.rows[first_values : first_values + 2] or above)
    return max(reversed(above), key=lambda row: (len(row.cells) >= width, names(row)))
