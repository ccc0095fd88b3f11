"""How much of a minute was measured."""

import numpy as np

from pollenedge.arrays import Array
from pollenedge.frames.layout import COUNTER_WRAP, FRAMES_PER_MINUTE_CAP
from pollenedge.pipeline import Reading
from pollenedge.times import MINUTE_S

NO_AIR_MINUTES = 30
"""Real air is never free of particles for this long."""

_SPILL_S = 2  # a file's last frames fall a little into the next minute
_ENOUGH_TO_TIME = 20  # frames; fewer may leave long pauses by chance
_NEARLY_A_MINUTE_S = 50


def good_share(reading: Reading) -> float:
    """The share of a file's frames that were good."""
    good = len(reading.headers)
    return good / (good + reading.lost_frames) if good else 1.0


def minute_file_seconds(reading: Reading) -> float:
    """What a file named for one minute covers."""
    seconds = MINUTE_S * good_share(reading)
    # Nothing shows how many frames followed a cut, but the times show how much came before it.
    if any(damage.cut_short for damage in reading.damage):
        span_s = float(np.ptp(reading.headers["time_ms"])) / 1000
        if len(reading.headers) >= _ENOUGH_TO_TIME and span_s < _NEARLY_A_MINUTE_S:
            return min(seconds, span_s)
    return seconds


def frame_time_seconds(reading: Reading, minutes: Array) -> Array:
    """What a file booked by frame time covers of each of the minutes in which it has frames."""
    seconds: Array = np.full(len(minutes), float(MINUTE_S))
    last_s = reading.headers["time_ms"].max() / 1000 - minutes[-1]
    spills_over = len(minutes) > 1 and minutes[-1] - minutes[-2] == MINUTE_S and last_s < _SPILL_S
    if spills_over or any(damage.cut_short for damage in reading.damage):
        seconds[-1] = last_s
    return seconds * good_share(reading)


def counter_restarted(counters: Array) -> bool:
    """Whether the counter falls by more than a wrap with a minute's frames lost explains."""
    steps = np.diff(counters)
    return bool(((steps < 0) & (steps + COUNTER_WRAP > FRAMES_PER_MINUTE_CAP)).any())


def no_air_minutes(empty: list[int]) -> set[int]:
    """Of the sorted starts of empty minutes, those in a run too long to be real."""
    runs = np.split(np.array(empty), np.flatnonzero(np.diff(empty) != MINUTE_S) + 1)
    return {minute for run in runs if len(run) >= NO_AIR_MINUTES for minute in run.tolist()}
