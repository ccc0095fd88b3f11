"""Find and check the frames in a byte string, stepping over damage."""

import struct
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from deflate import crc32

from pollenedge.frames import layout
from pollenedge.frames.batch import BATCH_FRAMES, HEADERS, Damage, Frames, frame_size, header_size

MAX_FALSE_STARTS = 20_000
"""Bounds the time spent on a file full of start marks that begin no good frame."""

# Both headers in one read. Even a frame without the second is long enough for it.
_HEADERS = struct.Struct(layout.HEADER.format + layout.FLUORESCENCE_HEADER.format[1:])
_FOOTER = layout.FOOTER.size

Fields = tuple[int, int, int, int, int, int]  # HEADERS without the index


class _BadFrameError(Exception):
    pass


def parse_frames(data: bytes | bytearray) -> Iterator[Frames]:
    """Yield the good frames of `data` in batches, with the damage found between them."""
    view = memoryview(data)
    headers: list[tuple[int, ...]] = []
    stretches: list[memoryview] = []  # of good frames
    damage: list[Damage] = []
    position = stretch_start = index = false_starts = 0
    previous: Fields | None = None

    def batch() -> Frames:
        pieces = [*stretches, view[stretch_start:position]]
        wire = b"".join(pieces) if stretches else pieces[0]
        return Frames(wire, np.array(headers, HEADERS), tuple(damage))

    while position < len(data):
        try:
            previous, position = _check_frame(view, position)
        except _BadFrameError as error:
            resume, following, tried = _next_good(data, position, MAX_FALSE_STARTS - false_starts)
            false_starts += tried
            typical_size = position // index if index else None
            lost = _lost_frames(resume - position, tried, typical_size, previous, following)
            cut_short = following is None and not data.endswith(layout.END_MAGIC)
            damage.append(Damage(f"byte {position}", str(error), lost, cut_short))
            stretches.append(view[stretch_start:position])
            position = stretch_start = resume
            index += lost
            continue
        headers.append((index, *previous))
        index += 1
        if len(headers) == BATCH_FRAMES:
            yield batch()
            headers, stretches, damage, stretch_start = [], [], [], position
    if headers or damage:
        yield batch()


def _check_frame(view: memoryview, start: int) -> tuple[Fields, int]:
    """Return the header fields and the end of the frame at `start`."""
    try:
        fields = _HEADERS.unpack_from(view, start)
        magic, version, serial, seconds, ms, modules, words, _, counter, image_words = fields[:10]
        rows, fluorescent, signals, footer = _geometry(magic, version, modules, words, image_words)
        crc, magic = layout.FOOTER.unpack_from(view, start + footer)
    except struct.error:
        raise _BadFrameError("the data ends inside a frame") from None
    if ms > 1000:
        raise _BadFrameError(f"the time has {ms} milliseconds")
    if fluorescent and fields[10::3] != (layout.SPECTRUM_WORDS, layout.LIFETIME_WORDS):
        raise _BadFrameError("wrong fluorescence lengths")
    if magic != layout.END_MAGIC:
        raise _BadFrameError("no frame end mark")
    if crc != crc32(view[start + signals : start + footer]):
        raise _BadFrameError("CRC mismatch")
    return (serial, seconds * 1000 + ms, counter, crc, rows, fluorescent), start + footer + _FOOTER


@lru_cache(maxsize=2048)  # frames come in few lengths
def _geometry(
    magic: bytes, version: int, modules: int, words: int, image_words: int
) -> tuple[int, int, int, int]:
    """Return the rows, whether there is fluorescence, and where the signals and footer start."""
    if magic != layout.START_MAGIC:
        raise _BadFrameError("no frame start mark")
    if version != layout.FORMAT_VERSION:
        raise _BadFrameError(f"frame format version {version} is not known")
    rows, left_over = divmod(image_words, layout.ANGLES)
    if left_over or words != image_words + layout.ANGLES:
        raise _BadFrameError("the scattering lengths disagree")
    if rows > layout.MAX_ROWS:
        raise _BadFrameError(f"the frame claims {rows} rows; the limit is {layout.MAX_ROWS}")
    fluorescent = int(modules == layout.MODULES_WITH_FLUORESCENCE)
    return rows, fluorescent, header_size(fluorescent), frame_size(rows, fluorescent) - _FOOTER


def _next_good(
    data: bytes | bytearray, damaged: int, max_tries: int
) -> tuple[int, Fields | None, int]:
    """Return where the next good frame starts, its fields, and the false starts on the way."""
    view, position, tried = memoryview(data), damaged, 0
    while tried < max_tries and (position := data.find(layout.START_MAGIC, position + 1)) >= 0:
        try:
            return position, _check_frame(view, position)[0], tried
        except _BadFrameError:
            tried += 1
    return len(data), None, tried


def _lost_frames(
    size: int,
    false_starts: int,
    typical_size: int | None,
    before: Fields | None,
    after: Fields | None,
) -> int:
    """Count the frames in `size` damaged bytes: by the detection counter, or else by estimate."""
    if before and after:
        missing = (after[2] - before[2] - 1) % layout.COUNTER_WRAP
        if missing <= layout.FRAMES_PER_MINUTE_CAP:
            return missing
    if after and not typical_size:
        typical_size = frame_size(after[4], after[5])
    # Frames differ in length, so size tells only where it is several frames' worth.
    by_size = size // typical_size if typical_size else 0
    return max(1 + false_starts, by_size if by_size > 3 else 0)
