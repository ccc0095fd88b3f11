"""Publish what the store's outbox holds, and strike off what the broker has accepted."""

import time

import msgspec
from structlog.typing import FilteringBoundLogger

from pollenedge.counting.report import Reporter
from pollenedge.mqtt.broker import topic
from pollenedge.mqtt.link import Connection, Link
from pollenedge.store import Store, Unsent
from pollenedge.times import PERIODS_S, period_start

WINDOW = 200
"""Periods awaiting the broker's answer at any time."""
RETRY_REFUSED_S = 10.0


class Publisher:
    def __init__(
        self, station: str, store: Store, reporter: Reporter, link: Link, log: FilteringBoundLogger
    ) -> None:
        self._station, self._store, self._reporter = station, store, reporter
        self._link, self._log = link, log
        self._connection: Connection | None = None
        self._in_flight: dict[int, Unsent] = {}
        self._latest_sent: dict[str, tuple[int, int]] = {}
        self._paused_until = 0.0

    @property
    def busy(self) -> bool:
        return bool(self._in_flight)

    def pump(self) -> None:
        """Do what can be done now, without waiting for the broker."""
        self._collect_receipts()
        connection = self._link.connection
        is_new = connection is not self._connection
        if is_new:
            self._connection, self._in_flight, self._latest_sent = connection, {}, {}
        if connection is None:
            return
        if is_new:
            connection.publish(topic(self._station, "status"), "online", retain=True)
        sent_any = time.monotonic() >= self._paused_until and self._send_counts(connection)
        if sent_any or is_new:  # a broker that restarted may have lost what it retained
            self._send_latest(connection)

    def _collect_receipts(self) -> None:
        accepted = []
        while self._connection and not self._connection.receipts.empty():
            mid, reason = self._connection.receipts.get()
            entry = self._in_flight.pop(mid, None)
            if reason.is_failure:
                if time.monotonic() >= self._paused_until:
                    self._log.error(
                        "the broker refused a message; counts stay pending", cause=str(reason)
                    )
                if entry:
                    self._paused_until = time.monotonic() + RETRY_REFUSED_S
            elif entry:
                accepted.append(entry)
        if accepted:
            self._store.mark_sent(accepted)

    def _send_counts(self, connection: Connection) -> bool:
        waiting = {entry[:2] for entry in self._in_flight.values()}
        due = [entry for entry in self._store.unsent(WINDOW) if entry[:2] not in waiting]
        del due[WINDOW - len(waiting) :]
        for entry in due:
            name = topic(self._station, f"counts/{entry.period}")
            message = connection.publish(name, self._payload(entry.period, entry.start))
            self._in_flight[message.mid] = entry
        return bool(due)

    def _send_latest(self, connection: Connection) -> None:
        booked = self._store.minute_range()
        if booked is None:
            return
        for period, length_s in PERIODS_S.items():
            start = period_start(booked[1], period)
            newest = start, self._store.revision(start, start + length_s)
            if self._latest_sent.get(period) != newest:
                self._latest_sent[period] = newest
                name = topic(self._station, f"latest/{period}")
                connection.publish(name, self._payload(period, start), retain=True)

    def _payload(self, period: str, start: int) -> bytes:
        return msgspec.json.encode(self._reporter.period(period, start))
