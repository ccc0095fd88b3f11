"""Find and check the frames in a byte string, stepping over damage."""

from collections.abc import Iterator

import numpy as np
from deflate import crc32

from pollenedge.frames import layout
from pollenedge.frames.batch import BATCH_FRAMES, HEADERS, Damage, Frames, frame_size, header_size

MAX_FALSE_STARTS = 20_000
"""Bounds the time spent on a file full of start marks that begin no good frame."""

_SMALLEST_FRAME = frame_size(0, 0)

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
            damage.append(Damage(f"byte {position}", str(error), lost, following is None))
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
    if len(view) - start < _SMALLEST_FRAME:
        raise _BadFrameError("the data ends inside a frame")
    magic, version, serial, seconds, ms, modules, words, _, counter, image_words = (
        layout.HEADER.unpack_from(view, start)
    )
    if magic != layout.START_MAGIC:
        raise _BadFrameError("no frame start mark")
    if version != layout.FORMAT_VERSION:
        raise _BadFrameError(f"frame format version {version} is not known")
    if ms > 1000:
        raise _BadFrameError(f"the time has {ms} milliseconds")
    rows, left_over = divmod(image_words, layout.ANGLES)
    if left_over or words != image_words + layout.ANGLES:
        raise _BadFrameError("the scattering lengths disagree")
    if rows > layout.MAX_ROWS:
        raise _BadFrameError(f"the frame claims {rows} rows; the limit is {layout.MAX_ROWS}")
    fluorescent = int(modules == layout.MODULES_WITH_FLUORESCENCE)
    end = start + frame_size(rows, fluorescent)
    if end > len(view):
        raise _BadFrameError("the data ends inside a frame")
    if fluorescent:
        lengths = layout.FLUORESCENCE_HEADER.unpack_from(view, start + layout.HEADER.size)[::3]
        if lengths != (layout.SPECTRUM_WORDS, layout.LIFETIME_WORDS):
            raise _BadFrameError("wrong fluorescence lengths")
    footer = end - layout.FOOTER.size
    crc, magic = layout.FOOTER.unpack_from(view, footer)
    if magic != layout.END_MAGIC:
        raise _BadFrameError("no frame end mark")
    if crc != crc32(view[start + header_size(fluorescent) : footer]):
        raise _BadFrameError("CRC mismatch")
    return (serial, seconds * 1000 + ms, counter, crc, rows, fluorescent), end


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
