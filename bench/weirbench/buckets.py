"""Reading from S3 beside DuckDB, and following a large bucket. The server is MinIO on loopback."""

import http.client
import json
import os
import re
import signal
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from . import report
from .common import CACHE, MB, BenchError, progress
from .contestants import DuckDb, Weir
from .duel import Duel
from .inputs import EVE
from .install import S3_DUCKDB, install_duckdb_for_s3
from .race import Settings
from .readers import duckdb_eve, duckdb_lines
from .servers import PATIENCE_SECONDS, listening

_SMALL_OBJECTS = 2000
_EVENTS_IN_EACH = 50
_FOLLOWED_OBJECTS = 100_000
_KEY, _SECRET = "testing", "testing-secret"
_PATIENCE_SECONDS = 900


def measure(binary: Path, with_peer: bool, settings: Settings) -> None:
    python, extension = install_duckdb_for_s3() if with_peer else (None, None)
    with TemporaryDirectory(prefix="bench-", dir=settings.work) as name, _minio(Path(name)) as port:
        folder = Path(name)
        source = EVE.place(settings.scale, folder)
        os.environ.update(
            AWS_ENDPOINT_URL=f"http://127.0.0.1:{port}",
            AWS_ACCESS_KEY_ID=_KEY,
            AWS_SECRET_ACCESS_KEY=_SECRET,
            AWS_EC2_METADATA_DISABLED="true",
            WEIR_STATE=str(folder / "state"),
        )
        _fill(binary, source)
        set_up = (
            f"LOAD '{extension}'; SET enable_external_file_cache = false; "
            f"CREATE OR REPLACE SECRET (TYPE s3, KEY_ID '{_KEY}', SECRET '{_SECRET}', "
            f"ENDPOINT '127.0.0.1:{port}', USE_SSL false, URL_STYLE 'path'); "
        )
        duel = Duel(Weir(binary), DuckDb(python) if python else None, folder, settings.runs, set_up)
        jobs = {"One large object": "large.json", f"{_SMALL_OBJECTS:,} small ones": "small/*.json"}
        rows = [duel.row(title, *_copy(f"s3://bench/{key}")) for title, key in jobs.items()]
        report.conditions(settings, [S3_DUCKDB] if with_peer else [])
        report.table("S3 to a JSON file, in seconds", Duel.HEADER, rows)
        count = round(_FOLLOWED_OBJECTS * settings.scale)
        header = ["Objects", "First read, s", "Idle polls", "Downloads in them", "Peak MB"]
        report.table("Following a bucket", header, [_follow(binary, folder, port, count)])


def _copy(location: str) -> tuple[str, ...]:
    queries = [f"SELECT line FROM {duckdb_lines()}", f"SELECT * FROM {duckdb_eve()}"]
    return f"from {location}", *(query.replace("$INPUT", location) for query in queries)


def _fill(binary: Path, source: Path) -> None:
    progress("filling the bucket")
    small = source.with_name("small.json")
    with source.open("rb") as file:
        small.write_bytes(b"".join(islice(file, _SMALL_OBJECTS * _EVENTS_IN_EACH)))
    for pipeline in [
        f"load {source} | save s3://bench/large.json?allow_bucket_creation=true",
        f"from {small} | enumerate part | to s3://bench/small/${{part % {_SMALL_OBJECTS}}}.json",
    ]:
        subprocess.run([binary, pipeline], check=True)


def _follow(binary: Path, folder: Path, port: int, count: int) -> list[str]:
    """Reads every object once, and then starts again and counts what the polls ask for."""
    progress(f"adding {count:,} objects")
    events = folder / "numbers.json"

    def add(share: int) -> None:
        path = events.with_stem(f"share-{share}")
        path.write_text("".join(json.dumps({"n": n}) + "\n" for n in range(share, count, 8)))
        subprocess.run([binary, f"from {path} | to s3://bench/many/${{n}}.json"], check=True)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, range(8)))
    command = [str(binary), f"from s3://bench/many/ --follow --interval 100ms | to {events}"]
    start = time.monotonic()
    with subprocess.Popen(command) as process:
        while not events.exists() or events.read_bytes().count(b"\n") < count:
            _pause(start)
        first = time.monotonic() - start
        process.send_signal(signal.SIGTERM)
    before, pages = _requests(port), -(-count // 1000)
    with subprocess.Popen(command) as process:
        while (polls := (_requests(port)["ListObjectsV2"] - before["ListObjectsV2"]) // pages) < 3:
            _pause(start)
        peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]
        process.send_signal(signal.SIGTERM)
    if events.read_bytes().count(b"\n") != count:
        raise BenchError("the second run repeated events")
    downloads = _requests(port)["GetObject"] - before["GetObject"]
    return [
        f"{count:,}",
        f"{first:.0f}",
        str(polls),
        str(downloads),
        f"{int(peak) * 1024 / MB:.0f}",
    ]


def _pause(start: float) -> None:
    if time.monotonic() - start > _PATIENCE_SECONDS:
        raise BenchError("weir did not get through the bucket")
    time.sleep(0.5)


def _get(port: int, path: str) -> str:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("GET", path)
    answer = connection.getresponse()
    if answer.status != http.HTTPStatus.OK:
        raise ConnectionError(answer.reason)
    return answer.read().decode()


def _requests(port: int) -> dict[str, int]:
    """The server's own count of each kind."""
    counts = re.findall(
        r'minio_api_requests_total{name="(\w+)".*} (\S+)',
        _get(port, "/minio/metrics/v3/api/requests"),
    )
    return {name: int(float(count)) for name, count in counts}


@contextmanager
def _minio(folder: Path) -> Iterator[int]:
    program = CACHE / "services/minio/bin/minio"
    if not program.exists():
        raise BenchError("MinIO is missing; run scripts/services")
    settings = {
        "HOME": str(folder),
        "MINIO_ROOT_USER": _KEY,
        "MINIO_ROOT_PASSWORD": _SECRET,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
        "MINIO_PROMETHEUS_AUTH_TYPE": "public",
    }
    command = [str(program), "server", "--quiet", "minio", "--address"]
    with listening(lambda port, _: [*command, f"127.0.0.1:{port}"], folder, settings) as port:
        # It takes connections before it takes requests.
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not _is_ready(port):
            if time.monotonic() > deadline:
                raise BenchError("MinIO did not start")
            time.sleep(0.1)
        yield port


def _is_ready(port: int) -> bool:
    try:
        _get(port, "/minio/health/cluster")
    except ConnectionError:
        return False
    return True
