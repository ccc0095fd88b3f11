"""Take one arrival from the source through the pipeline into the store."""

import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from structlog.typing import FilteringBoundLogger

from pollenedge.arrays import Array
from pollenedge.counting.ledger import Booking, Ledger
from pollenedge.counting.streams import StreamGate
from pollenedge.daemon.drift import SignalDrift
from pollenedge.daemon.events import Events
from pollenedge.errors import FileError, PollenedgeError
from pollenedge.frames.batch import Frames, is_simulated
from pollenedge.model.bundle import Bundle
from pollenedge.pipeline import Particles, Pipeline, Reading, collect
from pollenedge.sources import Arrival, SourceFile
from pollenedge.store import Store


def made_up_labels(bundle: Bundle, what: str) -> PollenedgeError:
    return PollenedgeError(
        f"{what} comes from a real instrument, but the model {bundle.manifest.name} "
        "learned from simulated particles and its labels would be made up; "
        "use a model from `pollenedge import`, or one trained on real particles"
    )


class Intake:
    """Lasts as long as its model and rules do."""

    def __init__(
        self,
        pipeline: Pipeline,
        store: Store,
        gate: StreamGate | None,
        events: Events,
        on_progress: Callable[[], None],
        log: FilteringBoundLogger,
    ) -> None:
        self.pipeline, self.ledger = pipeline, Ledger(store, pipeline)
        self.drift = SignalDrift(pipeline.bundle.reference)
        self.gate, self._events, self._on_progress, self._log = gate, events, on_progress, log

    def take(self, arrival: Arrival) -> None:
        if isinstance(arrival, Frames):
            self._take_frames(arrival)
        else:
            self._take_file(arrival)

    def _take_frames(self, frames: Frames) -> None:
        if frames.damage:
            self._events.note("damaged_frames", f"noise in the stream: {frames.damage[0].cause}")
        self._refuse_if_made_up(frames.headers, "the stream")
        admitted = self.gate.admit(frames) if self.gate else frames
        reading = self._read([self.pipeline.classify(admitted)])
        booking = self.ledger.book_stream(reading)
        if len(frames):
            self._note_input(reading, booking)

    def _take_file(self, file: SourceFile) -> None:
        key = file.version.key
        log = self._log.bind(file=key)
        try:
            reading = self._read(self.pipeline.classify_file(Path(key), file.open))
        except OSError as error:
            log.warning("cannot read file; will try again", cause=error.strerror or str(error))
            file.retry_later()
            return
        except FileError as error:
            log.error("file not counted", cause=error.cause)
            self._events.note("damaged_frames", f"{key} is not counted: {error.cause}")
            self.ledger.pass_over(file.version)
            return
        self._refuse_if_made_up(reading.headers, key)
        booking = self.ledger.book(file.version, reading)
        self._note_input(reading, booking)
        if reading.damage:
            log.warning(
                "damaged file", lost_frames=reading.lost_frames, first=str(reading.damage[0])
            )
            self._events.note("damaged_frames", f"{key}, {reading.damage[0]}")
        if booking.mismatch:
            log.warning("clock mismatch", cause=booking.mismatch)
            self._events.note("clock_mismatch", f"{key}: {booking.mismatch}")
        if booking.hold_cause:
            log.error("file held aside", cause=booking.hold_cause)
        else:
            log.info("counted", frames=booking.counted, repeats=booking.repeats)

    def _read(self, batches: Iterable[Particles]) -> Reading:
        def watched() -> Iterator[Particles]:
            for batch in batches:
                self.drift.observe(batch)
                self._on_progress()
                yield batch

        return collect(watched(), keep_frames=True)

    def _refuse_if_made_up(self, headers: Array, what: str) -> None:
        if self.pipeline.bundle.simulated and not is_simulated(headers).all():
            raise made_up_labels(self.pipeline.bundle, what)

    def _note_input(self, reading: Reading, booking: Booking) -> None:
        # A simulator's clock may race ahead or lag on purpose.
        is_telling = booking.end_s is not None and not is_simulated(reading.headers).any()
        self._events.note_input(
            time.time() - booking.end_s if is_telling and booking.end_s else None
        )
