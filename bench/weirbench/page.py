"""The node's page: what an open tap costs a pipeline, and how a large result scrolls."""

import json
import os
import re
import socket
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from . import report
from .common import PACKAGE, BenchError, progress
from .inputs import ACCESS, EVE, Input
from .race import Settings

_PAGE = PACKAGE.parents[1] / "crates/node/page"
_ROWS = 100_000
_COPIES = 500
_TAPPED_WINDOWS = 7
_WINDOW_SECONDS = 1


@dataclass
class _Case:
    title: str
    input: Input
    operators: str
    tap: str


_CASES = [
    _Case("Every event of JSON", EVE, "where dest_port == 22 | discard", "pipelines/p/tap?stage=0"),
    _Case(
        "CSV, with a condition",
        ACCESS,
        "summarize n = count() by host | discard",
        "pipelines/p/tap?stage=0&where=status+%3E%3D+500",
    ),
    _Case(
        "A topic",
        ACCESS,
        "select host, status | publish t --max-size 64Mi --drop-unread",
        "topics/t/tap?",
    ),
]


@dataclass
class _Node:
    port: int
    token: str

    def events_read(self) -> tuple[int, float]:
        with closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("GET", f"/api/v1/pipelines/p?token={self.token}")
            pipeline = json.load(connection.getresponse())
        if pipeline["state"] not in ("starting", "running"):
            raise BenchError(f"the pipeline is {pipeline['state']}: {pipeline['error']}")
        return pipeline["stages"][0]["sent"], time.monotonic()

    def speed(self) -> float:
        before, began = self.events_read()
        time.sleep(_WINDOW_SECONDS)
        after, ended = self.events_read()
        return (after - before) / (ended - began)

    @contextmanager
    def tap(self, path: str, shown: list[int]) -> Iterator[None]:
        """Reads a tap as fast as it sends, and adds its counts of events to `shown`."""
        with socket.create_connection(("127.0.0.1", self.port)) as client:
            client.sendall(
                f"GET /api/v1/{path}&token={self.token} HTTP/1.1\r\nHost: localhost\r\n"
                "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
                "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n".encode()
            )
            if not (answer := client.recv(4096)).startswith(b"HTTP/1.1 101"):
                raise BenchError(f"the tap was refused: {answer!r}")

            def read() -> None:
                with suppress(ConnectionError):
                    while block := client.recv(1 << 20):
                        shown.append(block.count(b'{"event":'))

            reader = threading.Thread(target=read)
            reader.start()
            try:
                yield
            finally:
                client.shutdown(socket.SHUT_RDWR)
                reader.join()


def measure_tap(binary: Path, _with_peer: bool, settings: Settings) -> None:
    rows = [_tap_cost(binary, case, settings) for case in _CASES]
    report.conditions(settings, [])
    header = ["Tap", "Events a second", "Shown a second", "Cost, % (target 5)", "Least", "Most"]
    report.table("An open tap on a pipeline at full speed", header, rows)


def _tap_cost(binary: Path, case: _Case, settings: Settings) -> list[str]:
    """Compares each second with a new tap to the mean of those before and after it with none."""
    progress(f"tapping: {case.title}")
    shown: list[int] = []
    with _serving(binary, case, settings) as node:
        node.speed()
        free, tapped = [node.speed()], []
        for _ in range(_TAPPED_WINDOWS):
            with node.tap(case.tap, shown):
                tapped.append(node.speed())
            free.append(node.speed())
    if not sum(shown):
        raise BenchError("the tap showed nothing")
    costs = [100 - 200 * speed / (free[n] + free[n + 1]) for n, speed in enumerate(tapped)]
    speeds = [statistics.median(free), sum(shown) / _TAPPED_WINDOWS / _WINDOW_SECONDS]
    return [
        case.title,
        *(f"{speed:,.0f}" for speed in speeds),
        *(f"{pick(costs):.1f}" for pick in (statistics.median, min, max)),
    ]


@contextmanager
def _serving(binary: Path, case: _Case, settings: Settings) -> Iterator[_Node]:
    with TemporaryDirectory(prefix="bench-", dir=settings.work) as name:
        stack = Path(name)
        source = case.input.place(settings.scale, stack)
        for copy in range(round(_COPIES / min(1, settings.scale))):
            (stack / f"in-{copy}{source.suffix}").hardlink_to(source)
        (stack / "pipelines").mkdir()
        (stack / "pipelines/p.weir").write_text(f"from in-*{source.suffix} | {case.operators}")
        command, log = [str(binary), "serve", "--state", ".weir", "--listen", "0"], stack / "log"
        with log.open("wb") as said, subprocess.Popen(command, cwd=stack, stderr=said) as node:
            try:
                while not (port := re.search(r"listening on \S+:(\d+);", log.read_text())):
                    if node.poll() is not None:
                        raise BenchError(f"the node did not start: {log.read_text()}")
                    time.sleep(0.05)
                yield _Node(int(port[1]), (stack / ".weir/token").read_text().strip())
            finally:
                node.kill()


def measure_scrolling(binary: Path, _with_peer: bool, settings: Settings) -> None:
    if not (_PAGE / "node_modules").is_dir():
        subprocess.run(["npm", "ci", "--silent"], cwd=_PAGE, check=True)
    with TemporaryDirectory(prefix="bench-", dir=settings.work) as name:
        rows = Path(name) / "rows.json"
        with EVE.path(settings.scale).open("rb") as events:
            rows.write_bytes(b"".join(islice(events, _ROWS)))
        command = ["node", str(_PAGE / "tests/scrolling.js"), str(rows)]
        environment = {**os.environ, "WEIR": str(binary)}
        driven = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=False)
    if driven.returncode != 0:
        raise BenchError("the page could not be driven")
    found = json.loads(driven.stdout)
    report.conditions(settings, [found["browser"]])
    header = ["Scrolling", "Frames a second", "Median, ms", "95th percentile, ms", "Longest, ms"]
    lines = [
        [title, *(f"{figure:.1f}" for figure in _frame_figures(frames))]
        for title, frames in found["frames"].items()
    ]
    report.table(f"{found['summary']}, with {found['columns']} columns", header, lines)


def _frame_figures(frames: list[float]) -> list[float]:
    slow = statistics.quantiles(frames, n=20)[-1]
    return [1000 / statistics.mean(frames), statistics.median(frames), slow, max(frames)]
