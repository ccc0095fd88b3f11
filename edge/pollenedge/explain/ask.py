"""Ask a running station for an explanation."""

import logging
import queue
import time
from pathlib import Path

import msgspec

from pollenedge.control import ask_station
from pollenedge.errors import PollenedgeError
from pollenedge.explain.explanation import Explanation
from pollenedge.explain.requests import Request, parse_answer
from pollenedge.logs import make_logger
from pollenedge.mqtt.broker import Broker, topic
from pollenedge.mqtt.link import Link


def ask_on_station(state_dir: Path, request: Request, timeout_s: float) -> Explanation:
    return parse_answer(ask_station(state_dir, "explain", msgspec.json.encode(request), timeout_s))


def ask_over_mqtt(broker: Broker, station: str, request: Request, timeout_s: float) -> Explanation:
    answers: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    response = topic(station, f"explain/response/{request.request}")
    handlers = {response: lambda message: answers.put(message.payload)}
    deadline = time.monotonic() + timeout_s
    with Link(broker, make_logger(logging.ERROR), handlers=handlers) as link:
        while (connection := link.connection) is None:
            if link.failure or time.monotonic() > deadline:
                raise PollenedgeError(f"cannot connect to {broker}: {link.failure or 'no answer'}")
            time.sleep(0.002)
        # The broker takes the subscription first, as it was sent first on the same connection.
        connection.publish(topic(station, "explain/request"), msgspec.json.encode(request))
        try:
            return parse_answer(answers.get(timeout=timeout_s))
        except queue.Empty:
            raise PollenedgeError(
                f"station {station!r} gave no answer in {timeout_s:g} s; check its name, "
                f"its {topic(station, 'status')}, and that the broker lets you ask"
            ) from None
