"""The daemon as a process, timed from the outside as a subscriber sees it."""

import json
import os
import statistics
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import harness
from harness import NOON, print_row, seconds
from pollenedge.simulator.instrument import Simulator
from pollenedge.times import iso

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from services import Daemon, Mosquitto, Subscriber, wait_until

BACKLOG = 600


def bench_station(bundle, straight, scratch):
    with ExitStack() as stack:
        broker = Mosquitto(scratch / "mosquitto")
        broker.start("allow_anonymous true\nset_tcp_nodelay true")
        stack.callback(broker.stop)
        subscriber = stack.enter_context(Subscriber(broker.port))
        daemon = Daemon(scratch, bundle.path, f'[mqtt]\nurl = "{broker.url}"\n')
        with harness.one_core():
            daemon.start()
        stack.callback(daemon.kill)
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        wait_until(lambda: subscriber.on("status"))
        _backlog(daemon, subscriber, bundle, straight, scratch)
        _print_memory(daemon, "while counting")
        _requests(subscriber)
        _latency(daemon, subscriber, "an ordinary", range(BACKLOG, BACKLOG + 10))
        _print_memory(daemon, "after explanations")
        _latency(
            daemon, subscriber, "a cap", range(BACKLOG + 10, BACKLOG + 13), dust=0, pollen=4800
        )
        _print_memory(daemon, "after minutes at the cap")
        with _flood(subscriber):
            minutes = range(BACKLOG + 13, BACKLOG + 16)
            _latency(daemon, subscriber, "flooded, a cap", minutes, dust=0, pollen=4800)


def _backlog(daemon, subscriber, bundle, straight, scratch):
    paths = harness.simulated(scratch / "backlog", BACKLOG)
    [plain_s] = harness.race(harness.plain_path(paths, bundle.manifest.recipe, straight), for_s=0)
    start = time.monotonic()
    (scratch / "backlog").rename(daemon.data / "backlog")
    wait_until(lambda: len(subscriber.on("counts/1m")) == BACKLOG, 120)
    print_row(
        f"a backlog of {BACKLOG} ordinary minutes", time.monotonic() - start, "plain path", plain_s
    )


def _requests(subscriber):
    particles = [p["id"] for message in subscriber.json_on("flagged") for p in message["particles"]]
    for what, options in (("50 steps", {"steps": 50}), ("default", {})):
        times = []
        for particle in particles[:25]:
            subscriber.messages.clear()
            start = time.monotonic()
            request = json.dumps({"request": "r", "particle": particle, **options})
            subscriber.client.publish("pollen/roof/explain/request", request)
            wait_until(lambda: subscriber.on("explain/response/r"))
            times.append(subscriber.messages[-1].timestamp - start)
        print_row(f"request to explanation, {what}, median", statistics.median(times))


@contextmanager
def _flood(subscriber):
    """About 2,000 requests a second, for at most a minute."""
    particle = subscriber.json_on("flagged")[-1]["particles"][0]["id"]
    request, done = json.dumps({"request": "flood", "particle": particle}), threading.Event()

    def send():
        for _ in range(6000):
            for _ in range(20):
                subscriber.client.publish("pollen/roof/explain/request", request)
            if done.wait(0.01):
                return

    threading.Thread(target=send).start()
    try:
        yield
    finally:
        done.set()


def _latency(daemon, subscriber, what, minutes, **rates):
    simulator, times = Simulator(seed=8), []
    for minute in (NOON + 60 * m for m in minutes):
        simulator.resume(daemon.data)
        simulator.write(daemon.data / "backlog", minute, simulator.air(minute, **rates))
        times.append(seconds(lambda m=minute: wait_until(lambda: iso(m) in subscriber.counts())))
    print_row(f"{what} minute's file to its counts, at worst", max(times))


def _print_memory(daemon, when):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    peak_mb = int(status.split("VmHWM:")[1].split()[0]) / 1024
    print(f"{'peak memory, ' + when:<60}{peak_mb:>8.0f} MiB")
