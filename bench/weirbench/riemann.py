"""Riemann's protocol over TCP: acknowledged events a second, and the time until an alert."""

import json
import socket
import struct
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from queue import Empty, SimpleQueue
from tempfile import TemporaryDirectory

from . import report
from .common import BenchError, progress
from .race import Settings
from .servers import PATIENCE_SECONDS, listening

_OK = b"\0\0\0\2\x10\1"
_HOSTS = 1000
_ALERT = "by host, service { alert metric > 0.9 }"
_PIPELINES = {
    "`discard`": "discard",
    f"`alert` for {_HOSTS:,} keys": f"{_ALERT} | discard",
    "`index`": "index",
}
# The clients, the events of a request, the requests that a client has on their way, and in all.
_LOADS = [(1, 1, 1, 2000), (16, 1, 1, 500), (1, 100, 1, 2000), (4, 100, 32, 5000)]
_PROBES = 1000

Weir = Callable[[str], AbstractContextManager[int]]


def measure(binary: Path, _with_peer: bool, settings: Settings) -> None:
    weir = partial(_weir, binary, settings)
    rows = []
    for clients, batch, ahead, count in _LOADS:
        requests = max(1, round(count * settings.scale))
        row = [str(clients), str(batch), str(ahead)]
        for title, pipeline in _PIPELINES.items():
            progress(f"{title}: {clients} clients, {batch} events in a request")
            with weir(pipeline) as port:
                runs = [_rate(port, clients, batch, ahead, requests) for _ in range(settings.runs)]
            row.append(f"{max(runs):,.0f}")
        rows.append(row)
    probes = max(10, round(_PROBES * settings.scale))
    delays = [_delays(weir, probes, is_busy) for is_busy in (False, True)]
    report.conditions(settings, [])
    header = ["Clients", "Events in a request", "Requests on their way", *_PIPELINES]
    report.table("Acknowledged events a second", header, rows)
    header = ["Other traffic", "Median", "p99", "Longest"]
    report.table(f"From an event to its request to PagerDuty, of {probes:,}", header, delays)


@contextmanager
def _weir(binary: Path, settings: Settings, pipeline: str) -> Iterator[int]:
    def command(port: int, _folder: Path) -> list[str]:
        return [str(binary), "--state", "state", f"from riemann tcp://:{port} | {pipeline}"]

    with (
        TemporaryDirectory(prefix="bench-", dir=settings.work) as name,
        listening(command, Path(name), {"NO_PROXY": "*"}) as port,
    ):
        yield port


def _field(number: int, content: bytes) -> bytes:
    """For content of less than 128 bytes."""
    return bytes([number << 3 | 2, len(content)]) + content


def _frame(hosts: list[str], metric: float) -> bytes:
    rest = _field(3, b"cpu") + _field(2, b"ok") + _field(7, b"bench")
    rest += struct.pack("<Bd", 14 << 3 | 1, metric)
    message = b"".join(_field(6, _field(4, host.encode()) + rest) for host in hosts)
    return struct.pack(">I", len(message)) + message


def _frames(batch: int) -> list[bytes]:
    hosts = [f"host-{number}" for number in range(_HOSTS)]
    return [_frame(hosts[start : start + batch], 0.5) for start in range(0, _HOSTS, batch)]


def _send(port: int, frames: list[bytes], ahead: int, goes_on: Callable[[int], bool]) -> int:
    """Returns how many requests were sent, once all are acknowledged."""
    sent = answered = 0
    with socket.create_connection(("127.0.0.1", port), PATIENCE_SECONDS) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        answers = connection.makefile("rb")
        while (has_more := goes_on(sent)) or answered < sent:
            if has_more and sent - answered < ahead:
                connection.sendall(frames[sent % len(frames)])
                sent += 1
            elif answers.read(len(_OK)) == _OK:
                answered += 1
            else:
                raise BenchError("a request was not acknowledged")
    return sent


def _rate(port: int, clients: int, batch: int, ahead: int, requests: int) -> float:
    client = partial(_send, port, _frames(batch), ahead, lambda sent: sent < requests)
    with ThreadPoolExecutor(clients) as pool:
        began = time.perf_counter()
        sent = sum(run.result() for run in [pool.submit(client) for _ in range(clients)])
        return sent * batch / (time.perf_counter() - began)


@contextmanager
def _pagerduty(pages: SimpleQueue[tuple[float, str]]) -> Iterator[int]:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            pages.put((time.perf_counter(), json.loads(body)["payload"]["source"]))
            self.wfile.write(b"HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def _delays(weir: Weir, probes: int, is_busy: bool) -> list[str]:
    progress("alerts beside other traffic" if is_busy else "alerts alone")
    pages: SimpleQueue[tuple[float, str]] = SimpleQueue()
    delays, done = [], threading.Event()
    with (
        _pagerduty(pages) as endpoint,
        weir(f"{_ALERT} | to pagerduty --routing-key bench --endpoint :{endpoint}") as port,
        socket.create_connection(("127.0.0.1", port), PATIENCE_SECONDS) as connection,
        ThreadPoolExecutor(1) as pool,
    ):
        answers, began = connection.makefile("rb"), time.perf_counter()
        traffic = pool.submit(_send, port, _frames(100), 1, lambda _: is_busy and not done.is_set())
        try:
            for host in (f"hot-{number}" for number in range(probes)):
                frame, sent = _frame([host], 0.95), time.perf_counter()
                connection.sendall(frame)
                arrived, source = pages.get(timeout=PATIENCE_SECONDS)
                if source != host or answers.read(len(_OK)) != _OK:
                    raise BenchError(f"the alert for {host} went wrong")
                delays.append(arrived - sent)
                time.sleep(0.002)
        except Empty:
            raise BenchError("an alert did not come") from None
        finally:
            done.set()
        rate = 100 * traffic.result() / (time.perf_counter() - began)
    delays.sort()
    chosen = [delays[round(share * (probes - 1))] for share in (0.5, 0.99, 1)]
    return [f"{rate:,.0f} events a second", *(f"{1000 * delay:.1f} ms" for delay in chosen)]
