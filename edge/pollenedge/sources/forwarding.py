"""The sending end of a stream: a folder's frames, or the simulator's."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from threading import Event
from typing import Protocol

from structlog.typing import FilteringBoundLogger

from pollenedge.errors import FileError
from pollenedge.frames.files import read_frames
from pollenedge.frames.raw import parse_frames
from pollenedge.settings import Location
from pollenedge.sources.folder import FolderSource
from pollenedge.sources.trees import LocalTree
from pollenedge.store import Store

_POLL_S = 0.25


class Sender(Protocol):
    def send(self, frame: bytes) -> bool: ...

    def close(self, *, wait: bool) -> None: ...


def open_sender(url: Location, baud: int, keys: Path | None) -> Sender:
    if url.scheme == "serial":
        from pollenedge.sources.serial_port import SerialSender

        return SerialSender(url.path, baud)
    from pollenedge.sources.zeromq import ZeroMqSender

    return ZeroMqSender(url, keys)


def send_all(
    frames: Iterable[bytes], sender: Sender, stop: Event, log: FilteringBoundLogger
) -> None:
    """Send each frame, waiting for as long as the station cannot take it."""
    try:
        for frame in frames:
            tries = 0
            while not sender.send(frame) and frame and not stop.is_set():
                if (tries := tries + 1) == 20:
                    log.warning("waiting for the station to take frames")
            if stop.is_set():
                break
    finally:
        sender.close(wait=not stop.is_set() and sys.exception() is None)


def folder_frames(
    folder: Path, state: Path | None, once: bool, stop: Event, log: FilteringBoundLogger
) -> Iterator[bytes]:
    """Each frame of each new file, and empty bytes while there is none."""
    with closing(Store(state)) as store:
        source = FolderSource(LocalTree(folder), store.files.in_folder)
        while True:
            for file in source.poll():
                if Path(file.version.key).suffix.lower() == ".json":
                    continue  # it has no detection counter, by which a stream is judged
                try:
                    for frames in read_frames(folder / file.version.key):
                        yield from map(frames.frame_bytes, range(len(frames)))
                    log.info("sent", file=file.version.key)
                except OSError:
                    file.retry_later()
                    continue
                except FileError as error:
                    log.error("file not sent", file=file.version.key, cause=error.cause)
                store.files.put(file.version)
            if (once and not source.backlog) or stop.wait(_POLL_S):
                return
            yield b""


def timed_frames(
    minutes: Iterable[int], air: Callable[[int], bytes], stop: Event
) -> Iterator[bytes]:
    """The frames of these minutes, none before its own time."""
    for minute in minutes:
        for frames in parse_frames(air(minute)):
            for position, time_ms in enumerate(frames.headers["time_ms"].tolist()):
                if stop.wait(max(time_ms / 1000 - time.time(), 0)):
                    return
                yield frames.frame_bytes(position)
