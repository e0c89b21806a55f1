"""Times each source from its first event to its last in a JSON file, with weir as the sender."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from . import broker_servers as servers
from . import brokers, report
from .common import MB, BenchError, count_lines, progress
from .process import timed
from .race import Settings
from .width_inputs import ORDINARY

_STARTING_SECONDS = 1
_SILENT_SECONDS = 3
_METRIC = "select time, host, service = state, metric = load"
_LOGS = (
    "window 1000 { summarize logRecords = collect({body: {stringValue: message}}) }"
    " | select resourceLogs = [{scopeLogs: [{logRecords: logRecords}]}]"
    " | to http {at}/v1/logs Content-Type:application/json --batch-events 1"
)


@contextmanager
def _no_server(_: Path) -> Iterator[int]:
    yield servers.free_port()


def _web(folder: Path) -> AbstractContextManager[int]:
    return servers.run(folder, sys.executable, "-m", "http.server", "-b", "127.0.0.1", "{port}")


def _ftp(folder: Path) -> AbstractContextManager[int]:
    python = servers.service("python/bin/python")
    return servers.run(folder, python, "-m", "pyftpdlib", "-i", "127.0.0.1", "-p", "{port}")


@dataclass(frozen=True)
class _Way:
    title: str
    # What follows `from`, and the sender's operators. `{at}` is the host and port.
    source: str
    sender: str
    events: int = 1_000_000
    server: Callable[[Path], AbstractContextManager[int]] = _no_server
    # The class in `broker_clients.py` that makes the queue.
    client: str = ""


_BROKERS = ["AMQP", "MQTT", "Redis stream", "Redis list", "beanstalkd", "SQS", "Kinesis"]
_WAYS = [
    _Way("HTTP download", "http://{at}/events.json", "", server=_web),
    _Way("FTP", "ftp://{at}/events.json", "", server=_ftp),
    _Way("TCP", "tcp {at} --listen", "to tcp {at}"),
    _Way("Unix socket", "unix ./socket --listen", "to unix ./socket"),
    _Way("UDP", "udp {at}", "to udp {at}", 200_000),
    _Way("ZeroMQ", "zmq {at}", "to zmq {at}"),
    _Way("Webhook", "webhook {at}", "to http {at}"),
    _Way("Fluent Bit", "fluent-bit {at}", "to http {at}"),
    _Way("Riemann", "riemann {at}", f"{_METRIC} | to riemann {{at}}"),
    _Way("Prometheus", "prometheus {at}", f"{_METRIC} | to prometheus http://{{at}}"),
    _Way("OTLP", "otlp {at}", _LOGS),
    *(
        _Way(sink.title, sink.target, f"to {sink.target}", sink.events, sink.server, sink.client)
        for sink in brokers.SINKS
        if sink.title in _BROKERS
    ),
]


def measure(binary: Path, _with_peer: bool, settings: Settings) -> None:
    brokers.use_dummy_credentials()
    rows, problems = [], []
    for way in (way for way in _WAYS if re.search(settings.matching, way.title)):
        progress(way.title)
        with TemporaryDirectory(prefix="bench-", dir=settings.work) as name:
            try:
                rows.append(_row(way, binary, Path(name), settings))
            except BenchError as error:
                problems.append(f"{way.title}: {error}")
    report.conditions(settings, [])
    header = ["Source", "Events", "Arrived", "Events/s", "MB/s of JSON", "Its CPU, µs an event"]
    report.table("From a sender to a file", header, rows)
    report.problems(problems)


def _row(way: _Way, binary: Path, folder: Path, settings: Settings) -> list[str]:
    count, output = max(1, round(way.events * settings.scale)), folder / "out.json"
    weir = [str(binary), "--state", "state"]
    timed([*weir, f"from {ORDINARY.path(settings.scale)} | head {count} | to events.json"], folder)
    with way.server(folder) as port:
        if way.client:
            brokers.run_client(way.client, port, folder)
        source, sender = (
            text.replace("{at}", f"127.0.0.1:{port}") for text in (way.source, way.sender)
        )
        began = time.time()
        with subprocess.Popen([*weir, f"from {source} | to out.json"], cwd=folder) as receiver:
            try:
                if sender:
                    time.sleep(_STARTING_SECONDS)
                    began = time.time()
                    timed([*weir, f"from events.json | {sender}"], folder)
                    _wait_for_silence(output)
                    receiver.terminate()
                usage = os.wait4(receiver.pid, 0)[2]
            finally:
                receiver.kill()
    if not output.exists() or not (arrived := count_lines(output)):
        raise BenchError("nothing arrived")
    seconds, cpu = output.stat().st_mtime - began, usage.ru_utime + usage.ru_stime
    rates = [arrived / seconds, output.stat().st_size / MB / seconds]
    cells = [f"{number:,.0f}" for number in (count, arrived, *rates)]
    return [way.title, *cells, f"{cpu / arrived * 1e6:.1f}"]


def _wait_for_silence(output: Path) -> None:
    sizes = [-1]
    while len(sizes) < 2 or sizes[-1] != sizes[-2]:
        time.sleep(_SILENT_SECONDS)
        sizes.append(output.stat().st_size if output.exists() else 0)
