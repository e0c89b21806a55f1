"""A function's cold start, and what a hop through a topic on Kafka costs."""

import json
import os
import statistics
import subprocess
import sys
import threading
import time
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from . import report
from .broker_servers import service
from .common import BenchError, count_lines
from .inputs import EVE
from .kafka import CLUSTER, cpu
from .race import Settings

_STARTS = 30
_EVENTS = 600_000
_MESSAGE = {"eventSource": "aws:sqs", "messageId": "m", "body": '{"n":1}'}
_FUNCTION = {
    "modules/double/module.yaml": "runtime: js",
    "modules/double/src/index.js": "exports.handler = (event) => ({...event, double: 2 * event.n})",
    "pipelines/first.weir": "subscribe in | module double | to s3://lake/out.json",
}


class _Lambda(BaseHTTPRequestHandler):
    """Stands in for the Runtime API, which has one event, and for the bucket."""

    protocol_version = "HTTP/1.1"
    moments: dict[str, float]
    answered: threading.Event

    def do_GET(self) -> None:
        if "ready" not in self.moments:
            self.moments["ready"] = time.perf_counter()
            self._answer(json.dumps({"Records": [_MESSAGE]}).encode())

    def do_PUT(self) -> None:
        if b'"double":2' in self.rfile.read(int(self.headers["Content-Length"])):
            self.moments["stored"] = time.perf_counter()
        self._answer(b"")

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.moments["answered"] = time.perf_counter()
        self._answer(b"")
        self.answered.set()

    def _answer(self, body: bytes) -> None:
        head = 'HTTP/1.1 200 OK\r\nETag: "1"\r\nLambda-Runtime-Aws-Request-Id: 1\r\n'
        self.wfile.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)

    def log_message(self, format: str, *args: object) -> None:
        pass


def measure(binary: Path, _with_peer: bool, settings: Settings) -> None:
    with TemporaryDirectory(prefix="bench-", dir=settings.work) as name:
        folder = Path(name).resolve()
        os.environ["WEIR_STATE"] = str(folder / "state")
        report.conditions(settings, [])
        _cold_start(binary, folder)
        _hop(binary, folder, settings)


def _cold_start(binary: Path, folder: Path) -> None:
    for path, text in _FUNCTION.items():
        (folder / "stack" / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / "stack" / path).write_text(text)
    deploy = [str(binary), "deploy", "aws", "stack", "--out", "out"]
    subprocess.run(deploy, cwd=folder, check=True, stdout=sys.stderr)
    with zipfile.ZipFile(folder / "out/function.zip") as bundle:
        for entry in bundle.infolist():
            Path(bundle.extract(entry, folder / "task")).chmod(entry.external_attr >> 16)
    os.sync()
    rows = []
    for cache in ("In the page cache", "Read from disk"):
        starts = [_start(folder / "task", cache == "Read from disk") for _ in range(_STARTS)]
        columns = zip(*starts, strict=True)
        rows.append(
            [cache, *(f"{f(all):.0f}" for all in columns for f in (statistics.median, max))]
        )
    header = ["The bundle", "Ready", "Worst", "First answer", "Worst"]
    report.table(f"Milliseconds from starting a function, median of {_STARTS}", header, rows)


def _start(task: Path, is_evicted: bool) -> tuple[float, float]:
    for path in (path for path in task.rglob("*") if is_evicted and path.is_file()):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    _Lambda.moments, _Lambda.answered = {}, threading.Event()
    with ThreadingHTTPServer(("127.0.0.1", 0), _Lambda) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        address = f"127.0.0.1:{server.server_port}"
        environment = {
            "LAMBDA_TASK_ROOT": str(task),
            "WEIR_PIPELINE": "first",
            "AWS_LAMBDA_RUNTIME_API": address,
            "AWS_ENDPOINT_URL": f"http://{address}",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        began = time.perf_counter()
        with subprocess.Popen([task / "bootstrap"], env=environment) as function:
            _Lambda.answered.wait(10)
            function.kill()
        server.shutdown()
    if len(moments := _Lambda.moments) < 3:
        raise BenchError("the function has not stored its event")
    return (moments["ready"] - began) * 1000, (moments["answered"] - began) * 1000


def _hop(binary: Path, folder: Path, settings: Settings) -> None:
    count, best = max(1, round(_EVENTS * settings.scale)), dict[str, float]()
    with EVE.path(settings.scale).open("rb") as file:
        size = (folder / "events.json").write_bytes(b"".join(islice(cycle(file), count)))
    jobs = {
        "Read, filter and print": 'from events.json | where event_type != "none"',
        "Read and publish with a key": "from events.json | publish t --key src_ip",
        "Subscribe and print": "subscribe t --once",
    }
    pipe, python = subprocess.PIPE, [service("python/bin/python"), "-c", CLUSTER]
    for _ in range(settings.runs):
        with subprocess.Popen(python, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as cluster:
            assert cluster.stdin and cluster.stdout
            for topic in ("weir-shares", "weir.t"):
                print(topic, file=cluster.stdin, flush=True)
                (folder / "weir.yaml").write_text(f"topics: kafka {cluster.stdout.readline()}")
            for job, pipeline in jobs.items():
                seconds = cpu([str(binary), pipeline], folder)
                best[job] = min(seconds, best.get(job, seconds))
        if (arrived := count_lines(folder / "out.json")) != count:
            raise BenchError(f"{arrived} of {count} events came through the topic")
    rows = [[job, f"{size / 1e6 / seconds:.0f}"] for job, seconds in best.items()]
    report.table(
        f"MB for each second of processor time, of {size / 1e6:.0f} MB", ["Job", "MB"], rows
    )
