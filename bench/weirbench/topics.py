"""A durable hop from a publisher to a subscriber beside NATS JetStream, and a webhook under wrk."""

import json
import re
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from . import report
from .common import BenchError, progress
from .inputs import EVE
from .race import Settings
from .servers import PATIENCE_SECONDS, installed, listening

TARGET = 2
# How many messages a NATS client sends or asks for at once. The publisher has two such on the way.
_WINDOW = 2000
# Connections, and events in a request.
_LOADS = [(1, 1), (64, 1), (16, 500)]
_WRK_SECONDS = 5
_WRK_SCRIPT = """
wrk.method = "POST"
wrk.body = io.open("body.json"):read("*a")
function done(all, latency)
  local failed = all.errors.status + all.errors.timeout + all.errors.read + all.errors.write
  print("figures", all.requests, all.duration, latency:percentile(99), failed)
end
"""


def measure(binary: Path, with_peer: bool, settings: Settings) -> None:
    wrk = installed("wrk", "wrk")
    nats = installed("nats-server", "nats-server") if with_peer else None
    ours, theirs = [], []
    with TemporaryDirectory(prefix="bench-", dir=settings.work) as name:
        source = EVE.place(settings.scale, Path(name))
        events = source.read_bytes().splitlines()
        for _ in range(settings.runs):
            ours.append(len(events) / _weir_hop(binary, source, len(events)))
            theirs += [len(events) / _nats_hop(nats, source.parent, events)] if nats else []
            progress(f"hop: weir {ours[-1]:,.0f} events/s, JetStream {max(theirs, default=0):,.0f}")
        loads = [_webhook(binary, wrk, source, *load) for load in _LOADS]
    version = subprocess.check_output([nats, "-v"], text=True).split()[-1] if nats else None
    report.conditions(settings, [f"nats-server=={version}"] if nats else [])
    best, peer = max(ours), max(theirs, default=None)
    report.table(
        "A durable hop, in events a second",
        ["weir, synced before it is read", "JetStream, synced on its default timer", "Against it"],
        [[f"{best:,.0f}", f"{peer:,.0f}" if peer else "", report.ratio(best, peer, TARGET)]],
    )
    header = ["Connections", "Events a request", "Requests/s", "Events/s", "p99 ms"]
    report.table("A webhook into a topic, synced before each answer", header, loads)


def _weir_hop(binary: Path, source: Path, count: int) -> float:
    """From the publisher's start until another process has given the last event."""
    with TemporaryDirectory(dir=source.parent) as state:
        weir = [str(binary), "--state", state]
        with (
            subprocess.Popen([*weir, "subscribe t"], stdout=subprocess.PIPE, bufsize=0) as reader,
            ThreadPoolExecutor(1) as pool,
        ):

            def receive() -> float:
                left = count
                while left > 0 and reader.stdout and (block := reader.stdout.read(1 << 20)):
                    left -= block.count(b"\n")
                if left != 0:
                    raise BenchError(f"the subscriber gave {count - left} of {count} events")
                return time.monotonic()

            try:
                start, received = time.monotonic(), pool.submit(receive)
                publish = [*weir, f"from {source.name} read json | publish t"]
                if subprocess.run(publish, cwd=source.parent).returncode != 0:
                    raise BenchError("the publisher failed")
                return max(time.monotonic(), received.result(PATIENCE_SECONDS)) - start
            finally:
                reader.terminate()


class _Nats:
    """A client that sends ready-made bytes and only counts what comes, so that it costs little."""

    def __init__(self, port: int, inbox: bytes) -> None:
        self.link = socket.create_connection(("127.0.0.1", port), PATIENCE_SECONDS)
        self.link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.link.sendall(b'CONNECT {"verbose":false}\r\nSUB %b 1\r\n' % inbox)
        self.inbox, self.count, self.recent = inbox, 0, b""

    def message(self, subject: bytes, body: bytes) -> bytes:
        return b"PUB %b %b %d\r\n%b\r\n" % (subject, self.inbox, len(body), body)

    def wait_for(self, marker: bytes, count: int) -> None:
        """Returns when the marker has come this often in all, and its message is whole."""
        while self.count < count or not self.recent.endswith(b"}\r\n"):
            block = self.link.recv(1 << 20)
            if not block or b'{"error":{' in block:
                raise BenchError(f"NATS failed: {block[:300]!r}")
            self.count += (self.recent[1 - len(marker) :] + block).count(marker)
            self.recent = (self.recent + block)[-(64 << 10) :].removesuffix(b"PING\r\n")

    def call(self, subject: bytes, request: object) -> None:
        self.link.sendall(self.message(b"$JS.API." + subject, json.dumps(request).encode()))
        self.wait_for(b"io.nats.jetstream", 1)
        self.count = 0


def _nats_hop(nats: str, folder: Path, events: list[bytes]) -> float:
    """The server acknowledges every message, and a durable consumer every window."""

    def server(port: int, store: Path) -> list[str]:
        return [
            nats,
            "-js",
            "-sd",
            str(store),
            "-a",
            "127.0.0.1",
            "-p",
            str(port),
            "-l",
            "nats.log",
        ]

    with TemporaryDirectory(dir=folder) as store, listening(server, Path(store)) as port:
        writer, reader = _Nats(port, b"w"), _Nats(port, b"r")
        writer.call(b"STREAM.CREATE.S", {"name": "S", "subjects": ["t"], "storage": "file"})
        consumer = {"durable_name": "C", "ack_policy": "all", "max_ack_pending": -1}
        reader.call(b"CONSUMER.DURABLE.CREATE.S.C", {"stream_name": "S", "config": consumer})
        starts = range(0, len(events), _WINDOW)
        windows = [
            b"".join(writer.message(b"t", event) for event in events[first : first + _WINDOW])
            for first in starts
        ]

        def publish() -> None:
            for first, window in zip(starts, windows, strict=True):
                writer.link.sendall(window)
                if first:
                    writer.wait_for(b'"seq":', first)
            writer.wait_for(b'"seq":', len(events))

        with writer.link, reader.link, ThreadPoolExecutor(1) as pool:
            start, published = time.monotonic(), pool.submit(publish)
            for first in starts:
                size = min(_WINDOW, len(events) - first)
                reader.link.sendall(reader.message(b"$JS.API.CONSUMER.MSG.NEXT.S.C", b"%d" % size))
                reader.wait_for(b"$JS.ACK.", first + size)
                last = reader.recent[reader.recent.rindex(b"$JS.ACK.") :].split(maxsplit=1)[0]
                reader.link.sendall(b"PUB %b 0\r\n\r\n" % last)
            published.result()
            return time.monotonic() - start


def _webhook(binary: Path, wrk: str, source: Path, connections: int, events: int) -> list[str]:
    with TemporaryDirectory(dir=source.parent) as name, source.open("rb") as file:
        folder = Path(name)
        (folder / "body.json").write_bytes(b"".join(islice(file, events)))
        (folder / "post.lua").write_text(_WRK_SCRIPT)
        weir = [str(binary), "--state", name]
        pipeline = "from webhook :{} | publish t --max-size 100Gi"
        with listening(lambda port, _: [*weir, pipeline.format(port)], folder) as port:
            load = ["-t1", f"-c{connections}", f"-d{_WRK_SECONDS}", "-s", "post.lua"]
            said = subprocess.check_output([wrk, *load, f"http://127.0.0.1:{port}"], cwd=folder)
        counted = subprocess.check_output([*weir, "subscribe t --once | summarize n = count()"])
    requests, micros, p99, failed = map(float, re.split(rb"\s+", said.strip())[-4:])
    if failed or json.loads(counted)["n"] < requests * events:
        raise BenchError("requests failed, or the topic lacks events that were acknowledged")
    rate = requests / micros * 1e6
    figures = [f"{rate:,.0f}", f"{rate * events:,.0f}", f"{p99 / 1000:.1f}"]
    return [str(connections), str(events), *figures]
