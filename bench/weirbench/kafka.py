"""The processor time of writing and reading Kafka, beside kcat moving the same lines unread."""

import os
import resource
import subprocess
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from . import report
from .broker_servers import service
from .common import BenchError, count_lines, progress
from .inputs import EVE
from .race import Settings
from .servers import installed

_EVENTS = 300_000
# The mock cluster keeps about 5 MB in each partition.
CLUSTER = """
import ctypes, pathlib, sys

path = next(pathlib.Path(sys.prefix).glob("lib/*/site-packages/confluent_kafka.libs/librdkafka*"))
kafka, pointer = ctypes.CDLL(path), ctypes.c_void_p
kafka.rd_kafka_new.restype = kafka.rd_kafka_mock_cluster_new.restype = pointer
kafka.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
handle = pointer(kafka.rd_kafka_new(0, None, None, ctypes.c_size_t(0)))
cluster = pointer(kafka.rd_kafka_mock_cluster_new(handle, 1))
kafka.rd_kafka_mock_group_initial_rebalance_delay_ms(cluster, 0)
for topic in sys.stdin:
    kafka.rd_kafka_mock_topic_create(cluster, topic.strip().encode(), 256, 1)
    print(kafka.rd_kafka_mock_cluster_bootstraps(cluster).decode(), flush=True)
"""


def measure(binary: Path, _with_peer: bool, settings: Settings) -> None:
    count, kcat = max(1, round(_EVENTS * settings.scale)), installed("kcat", "kcat")
    best: dict[tuple[str, str], float] = {}
    with TemporaryDirectory(prefix="bench-", dir=settings.work) as name:
        folder = Path(name)
        os.environ["WEIR_STATE"] = str(folder / "state")
        with EVE.path(settings.scale).open("rb") as file:
            (folder / "events.json").write_bytes(b"".join(islice(cycle(file), count)))
        for run in range(settings.runs):
            for who in ("weir", "kcat"):
                progress(f"{who}, run {run + 1}")
                for job, seconds in _round(binary if who == "weir" else None, kcat, folder).items():
                    best[job, who] = min(seconds, best.get((job, who), seconds))
                if (arrived := count_lines(folder / "out.json")) != count:
                    raise BenchError(f"{who} read {arrived} of {count} messages")
    report.conditions(settings, [])
    rows = [
        [job, *(f"{best[job, who] / count * 1e6:.2f}" for who in ("weir", "kcat"))]
        + [f"{best[job, 'weir'] / best[job, 'kcat']:.2f}x"]
        for job in ("Writing", "Reading")
    ]
    header = ["Job", "weir", "kcat", "Cost (target: at most 2x)"]
    report.table(f"Microseconds of processor time for each of {count:,} messages", header, rows)


def _round(weir: Path | None, kcat: str, folder: Path) -> dict[str, float]:
    pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
    python = [service("python/bin/python"), "-c", CLUSTER]
    with subprocess.Popen(python, stdin=pipe, stdout=pipe, stderr=quiet, text=True) as cluster:
        assert cluster.stdin and cluster.stdout
        print("bench", file=cluster.stdin, flush=True)
        at = cluster.stdout.readline().strip()
        # Both spread messages evenly, since a partition that got more would drop its oldest.
        even = "sticky.partitioning.linger.ms=1"
        write = [kcat, "-b", at, "-t", "bench", "-X", even, "-P", "-l", "events.json"]
        read = [kcat, "-b", at, "-t", "bench", "-C", "-e", "-q"]
        if weir:
            write = [str(weir), f"from events.json | to kafka {at} --topic bench -X {even}"]
            read = [str(weir), f"from kafka {at} --topic bench --exit"]
        return {"Writing": cpu(write, folder), "Reading": cpu(read, folder)}


def cpu(command: Sequence[str], folder: Path) -> float:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = used()
    with (folder / "out.json").open("wb") as out:
        subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=out, check=True)
    return used() - before
