"""The daemon: take files from the source, count them, and publish the counts."""

import fcntl
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from structlog.typing import FilteringBoundLogger

from pollenedge.control import serve_control
from pollenedge.counting.ledger import Booking, Ledger
from pollenedge.counting.report import Reporter
from pollenedge.errors import FileError, PollenedgeError
from pollenedge.explain.desk import Desk
from pollenedge.explain.requests import parse_request
from pollenedge.frames.batch import is_simulated
from pollenedge.model.archive import archive
from pollenedge.model.bundle import load_bundle
from pollenedge.mqtt.broker import Broker, topic
from pollenedge.mqtt.link import Link
from pollenedge.mqtt.publisher import Publisher
from pollenedge.mqtt.responder import Responder
from pollenedge.pipeline import Pipeline, Reading, collect
from pollenedge.settings import Settings
from pollenedge.sources.folder import FolderSource
from pollenedge.store import open_store
from pollenedge.store.files import FileVersion

POLL_S = 0.25
_BUSY_POLL_S = 0.02
_REVIEW_HELD_S = 10.0


def run_station(settings: Settings, log: FilteringBoundLogger, stop: threading.Event) -> None:
    """Count, publish and explain until `stop` is set."""
    pipeline = Pipeline(load_bundle(settings.model), settings)
    broker, station = Broker.from_settings(settings.mqtt), settings.station
    if settings.web.listen:
        log.warning("web.listen is set, but this release has no page")
    with ExitStack() as stack:
        stack.enter_context(_sole_use(settings.state_dir))
        store = stack.enter_context(open_store(settings.state_dir))
        ledger = Ledger(store, pipeline)
        in_use = [store.models.get(model_id).sha256 for model_id in store.particles.model_ids()]
        kept_bundle = archive(settings.state_dir, pipeline.bundle, in_use)
        if settings.mqtt.url is None:
            from pollenedge.mqtt.embedded import embedded_broker  # 15 MB that others can spare

            stack.enter_context(embedded_broker(broker.port))
            log.info("started an embedded broker", address=str(broker))

        desk = Desk(settings.state_dir, kept_bundle, log)
        commands = {"explain": lambda payload: desk.answer(parse_request(payload))}
        stack.enter_context(serve_control(settings.state_dir, commands))
        stack.enter_context(Responder(station, broker, desk, log))

        will = topic(station, "status"), "offline"
        link = stack.enter_context(Link(broker, log, client_id=f"pollenedge-{station}", will=will))
        publisher = Publisher(station, store, Reporter(store, station, settings.taxa), link, log)
        source = FolderSource(settings.source.url, store.files.in_folder, log)
        log.info(
            "station started",
            station=station,
            source=str(source.root),
            model=pipeline.bundle.manifest.name,
            simulated=pipeline.bundle.simulated,
            held_files=store.files.count_held(),
        )
        _Station(source, pipeline, ledger, publisher, log).run(stop)
    log.info("station stopped")


@contextmanager
def _sole_use(state_dir: Path) -> Iterator[None]:
    if state_dir.is_file():
        raise FileError(state_dir, "state_dir must be a folder")
    state_dir.mkdir(parents=True, exist_ok=True)
    with (state_dir / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FileError(state_dir, "another pollenedge is running on this state_dir") from None
        yield


class _Station:
    def __init__(
        self,
        source: FolderSource,
        pipeline: Pipeline,
        ledger: Ledger,
        publisher: Publisher,
        log: FilteringBoundLogger,
    ) -> None:
        self._source, self._pipeline, self._bundle = source, pipeline, pipeline.bundle
        self._ledger, self._publisher, self._log = ledger, publisher, log

    def run(self, stop: threading.Event) -> None:
        review_at = 0.0
        while not stop.is_set():
            publish_at = time.monotonic() + POLL_S
            for file in self._source.poll():
                self._count(file)
                if stop.is_set():
                    break
                # In a backlog, many files go into one revision of their hour and day.
                if time.monotonic() >= publish_at:
                    self._publisher.pump()
                    publish_at = time.monotonic() + POLL_S
            self._publisher.pump()
            if time.monotonic() >= review_at:
                review_at = time.monotonic() + _REVIEW_HELD_S
                if self._ledger.release_held():
                    self._source.look_again()
            stop.wait(_BUSY_POLL_S if self._publisher.busy else POLL_S)

    def _count(self, file: FileVersion) -> None:
        path, log = self._source.root / file.key, self._log.bind(file=file.key)
        try:
            reading = collect(self._pipeline.classify_file(path), keep_frames=True)
        except OSError as error:
            log.warning("cannot read file; will try again", cause=error.strerror)
            self._source.retry_later(file)
            return
        except FileError as error:
            log.error("file not counted", cause=error.cause)
            self._ledger.pass_over(file)
            return
        if self._bundle.simulated and not is_simulated(reading.headers).all():
            raise PollenedgeError(
                f"{path} comes from a real instrument, but the model {self._bundle.manifest.name} "
                "learned from simulated particles and its labels would be made up; "
                "use a model from `pollenedge import`, or one trained on real particles"
            )
        _log_booking(log, reading, self._ledger.book(file, reading))


def _log_booking(log: FilteringBoundLogger, reading: Reading, booking: Booking) -> None:
    if reading.damage:
        log.warning("damaged file", lost_frames=reading.lost_frames, first=str(reading.damage[0]))
    if booking.mismatch:
        log.warning("clock mismatch", cause=booking.mismatch)
    if booking.hold_cause:
        log.error("file held aside", cause=booking.hold_cause)
    else:
        log.info("counted", frames=booking.counted, repeats=booking.repeats)
