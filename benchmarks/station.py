"""The daemon as a process, measured from the outside as its users see it."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import ExitStack, contextmanager
from functools import partial

import psutil

import harness
import inputs
from harness import print_figure, print_heading, print_ratio, race, ready, seconds
from pollenedge.support.times import iso
from services import Daemon, Mosquitto, Subscriber, peak_memory_mb, wait_until

_IDLE_S = 20


def bench_daemon(bench):
    print_heading("The daemon on one core, with its page on, through Mosquitto")
    with _station(bench, "rich") as (daemon, subscriber):
        _backlog(bench, daemon, subscriber, "pollen-rich", bench.rich)
    with _station(bench, "ordinary") as (daemon, subscriber):
        _backlog(bench, daemon, subscriber, "ordinary", bench.ordinary)
        later = bench.scratch / "later"
        made = partial(inputs.simulated, later, 1)
        waits = [_deliver(daemon, subscriber, made(first=1000 + i)) for i in range(10)]
        print_figure("an ordinary minute's file to its counts, at worst", 1e3 * max(waits), "ms")
        _requests(subscriber)
        _commands_and_page(daemon)
        print_figure("peak memory after all that", peak_memory_mb(daemon.process.pid), "MB", 150)
        _at_the_cap(daemon, subscriber, partial(inputs.at_the_cap, later, 1))


@contextmanager
def _station(bench, name):
    with ExitStack() as stack:
        (folder := bench.scratch / f"station-{name}").mkdir()
        broker = Mosquitto(folder / "mosquitto")
        broker.start("allow_anonymous true\nset_tcp_nodelay true")
        stack.callback(broker.stop)
        subscriber = stack.enter_context(Subscriber(broker.port))
        daemon = Daemon(folder, bench.published.bundle.path, f'[mqtt]\nurl = "{broker.url}"\n')
        with harness.one_core():
            daemon.start()
        stack.callback(daemon.kill)
        stack.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        wait_until(lambda: subscriber.on("health"))
        yield daemon, subscriber


def _backlog(bench, daemon, subscriber, what, folder):
    [plain_s] = race(bench.published.plain_path(folder), rounds=3)
    files = len(list(folder.rglob("*.zip")))
    shutil.copytree(folder, daemon.data / ".backlog", copy_function=os.link)
    os.sync()  # or the store's own syncs would wait for the files just made
    start = time.monotonic()
    (daemon.data / ".backlog").rename(daemon.data / "backlog")
    wait_until(lambda: len(subscriber.on("counts/1m")) == files, 120)
    end = max(message.timestamp for message in subscriber.messages if "counts/1m" in message.topic)
    print_ratio(f"a backlog of {files} {what} minutes", end - start, "plain path", plain_s, 0.65)


def _deliver(daemon, subscriber, folder):
    """Hand over the one file in `folder`, and wait for its counts."""
    [path] = folder.rglob("*.zip")
    start = iso(inputs.NOON + 60 * int(path.name.split("_")[1])).encode()
    path.rename(daemon.data / path.name)
    return seconds(lambda: wait_until(lambda: start in subscriber.on("counts/1m")[-1][:120]))


def _flagged(subscriber):
    return [p["id"] for message in subscriber.json_on("flagged") for p in message["particles"]]


def _requests(subscriber):
    particles = _flagged(subscriber)[-20:]
    for what, options, target in (("in 50 steps", {"steps": 50}, 50), ("to a gap of 1%", {}, None)):
        times = []
        for number, particle in enumerate(particles):
            name, start = f"{len(options)}-{number}", time.monotonic()
            request = json.dumps({"request": name, "particle": particle, **options})
            subscriber.client.publish("pollen/roof/explain/request", request)
            [answer] = wait_until(partial(subscriber.on, f"explain/response/{name}"))
            assert b"attributions" in answer
            times += [m.timestamp - start for m in subscriber.messages if m.payload is answer]
        print_figure(
            f"request to explanation {what}, median", 1e3 * statistics.median(times), "ms", target
        )


def _commands_and_page(daemon):
    def command(*arguments):
        return ready(
            partial(subprocess.run, [sys.executable, *arguments], capture_output=True, check=True)
        )

    def get(path):
        with urllib.request.urlopen(f"http://{daemon.web}/{path}") as answer:
            return answer.read().decode()

    status = command("-m", "pollenedge", "status", "--config", daemon.config)
    help_s, status_s = race(command("-m", "pollenedge", "--help"), status)
    print_figure("pollenedge --help", 1e3 * help_s, "ms", 300)
    print_figure("pollenedge status", 1e3 * status_s, "ms", 300)
    why = "particle?" + get("").split('href="particle?')[1].split('"')[0]
    for what, path in (
        ("the page", ""),
        ("an explanation's page", why),
        ("the metrics", "metrics"),
    ):
        print_figure(what, 1e3 * race(ready(partial(get, path)), for_s=0, rounds=10)[0], "ms")


def _at_the_cap(daemon, subscriber, made):
    process, waits, busy = psutil.Process(daemon.process.pid), [], []

    def cpu_s():
        return sum(process.cpu_times()[:2])

    for minute in range(1010, 1013):
        folder, before = made(first=minute), cpu_s()
        waits.append(_deliver(daemon, subscriber, folder))
        time.sleep(1)  # while the flagged particles go out
        busy.append(cpu_s() - before)
    before = cpu_s()
    time.sleep(_IDLE_S)
    idle = (cpu_s() - before) / _IDLE_S
    print_figure("a minute at the cap, from its file to its counts", 1e3 * max(waits), "ms")
    print_figure("idle", 100 * idle, "% of a core")
    print_figure("at the cap", 100 * (statistics.median(busy) / 60 + idle), "% of a core", 2)
    print_figure("peak memory at the cap", peak_memory_mb(process.pid), "MB", 300)
    print_figure("memory afterwards", process.memory_info().rss / 1e6, "MB", 150)
    folder = made(first=1013)
    with _flood(subscriber):
        wait_s = _deliver(daemon, subscriber, folder)
    print_figure("a minute at the cap under 2,000 requests a second", 1e3 * wait_s, "ms")


@contextmanager
def _flood(subscriber):
    request = json.dumps({"request": "flood", "particle": _flagged(subscriber)[-1]})
    done = threading.Event()

    def send():
        while not done.wait(0.01):
            for _ in range(20):
                subscriber.client.publish("pollen/roof/explain/request", request)

    threading.Thread(target=send).start()
    try:
        time.sleep(1)
        yield
    finally:
        done.set()
