"""Each sink beside its service's usual Python client, doing the same batched and confirmed job.

A new sink takes a row in `SINKS`, a class in `broker_clients.py`, and perhaps a server.
"""

import os
import re
import resource
import subprocess
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from . import broker_servers as servers
from . import report
from .common import PACKAGE, BenchError, progress
from .inputs import EVE
from .process import timed
from .race import Settings

_TARGET = 2
_AT = "--endpoint http://{at}"


@dataclass(frozen=True)
class Sink:
    title: str
    # Gets an empty folder, and gives the port.
    server: Callable[[Path], AbstractContextManager[int]]
    # What follows `to`, with `{at}` for the host and port.
    target: str
    # The class in `broker_clients.py`, and its library's name.
    client: str
    library: str
    events: int


SINKS = [
    Sink("AMQP", servers.rabbitmq, "amqp {at} --queue bench", "Amqp", "pika", 100_000),
    Sink("MQTT", servers.mosquitto, "mqtt {at} --topic bench", "Mqtt", "paho-mqtt", 100_000),
    Sink(
        "Redis stream", servers.redis, "redis {at} --stream bench", "RedisStream", "redis", 300_000
    ),
    Sink("Redis list", servers.redis, "redis {at} --list bench", "RedisList", "redis", 300_000),
    Sink(
        "beanstalkd",
        servers.beanstalkd,
        "beanstalkd {at} --tube bench",
        "Beanstalkd",
        "greenstalk",
        100_000,
    ),
    Sink("SQS", servers.ministack, "sqs http://{at}/000000000000/bench", "Sqs", "boto3", 20_000),
    Sink("Kinesis", servers.kinesalite, f"kinesis bench {_AT}", "Kinesis", "boto3", 50_000),
    Sink("Lambda", servers.ministack, f"lambda bench --jobs 16 {_AT}", "Lambda", "boto3", 500),
    Sink(
        "OpenSearch",
        servers.opensearch,
        "opensearch {at} --index bench",
        "OpenSearch",
        "opensearch-py",
        50_000,
    ),
    Sink("etcd", servers.etcd, "etcd {at}", "Etcd", "requests", 30_000),
    Sink("Logstash", servers.tally("lines"), "logstash {at}", "Logstash", "socket", 500_000),
    Sink("Fluent", servers.tally("forward"), "fluent {at}", "Fluent", "fluent-logger", 200_000),
    Sink(
        "Splunk", servers.tally("http"), "splunk {at} --token bench", "Splunk", "requests", 300_000
    ),
    Sink(
        "HTTP, each event",
        servers.tally("http"),
        "http {at}/${event_type}",
        "Http",
        "requests",
        5_000,
    ),
    Sink(
        "A program",
        servers.tally("lines"),
        'exec sh "-c" "printf . >>tally"',
        "Exec",
        "subprocess",
        2_000,
    ),
]


@dataclass(frozen=True, order=True)
class _Run:
    seconds: float
    cpu: float
    server_cpu: float


def use_dummy_credentials() -> None:
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(
        AWS_ACCESS_KEY_ID="dummy",
        AWS_SECRET_ACCESS_KEY="dummy",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        NO_PROXY="*",
    )


def measure(binary: Path, with_peer: bool, settings: Settings) -> None:
    use_dummy_credentials()
    chosen = [sink for sink in SINKS if re.search(settings.matching, sink.title)]
    rows = [_row(sink, binary, with_peer, settings) for sink in chosen]
    report.conditions(settings, [])
    header = ["Sink", "Events", "weir", "weir's CPU", "Server's CPU", "Server busy"]
    peer = ["Client", "Its time", "Its CPU", "Server's CPU for it", "Against it"]
    report.table("Suricata events to a server, in seconds", header + peer * with_peer, rows)


def _row(sink: Sink, binary: Path, with_peer: bool, settings: Settings) -> list[str]:
    progress(sink.title)
    count = max(1, round(sink.events * settings.scale))
    with TemporaryDirectory(prefix="bench-", dir=settings.work) as name:
        folder = Path(name)
        os.environ["WEIR_STATE"] = str(folder / "state")
        with EVE.path(settings.scale).open("rb") as file:
            (folder / "events.json").write_bytes(b"".join(islice(cycle(file), count)))
        with sink.server(folder) as port:
            race = _Race(sink, binary, folder, port, count)
            race.client()
            # This warms the server up.
            race.run(race.weir)
            ours = min(race.run(race.weir) for _ in range(settings.runs))
            theirs = [race.run(race.peer) for _ in range(settings.runs * with_peer)]
    row = [sink.title, f"{count:,}", *_cells(ours), f"{ours.server_cpu / ours.seconds:.0%}"]
    if theirs:
        best = min(theirs)
        row += [sink.library, *_cells(best), report.ratio(best.seconds, ours.seconds, _TARGET)]
    return row


def _cells(run: _Run) -> list[str]:
    return [f"{seconds:.2f}" for seconds in (run.seconds, run.cpu, run.server_cpu)]


@dataclass(frozen=True)
class _Race:
    sink: Sink
    binary: Path
    folder: Path
    port: int
    count: int

    def run(self, contestant: Callable[[], tuple[float, float]]) -> _Run:
        before = servers.cpu_seconds(os.getpid())
        run = _Run(*contestant(), servers.cpu_seconds(os.getpid()) - before)
        if (arrived := int(self.client())) != self.count:
            raise BenchError(f"{self.sink.title}: {arrived} of {self.count} events arrived")
        return run

    def weir(self) -> tuple[float, float]:
        """Its CPU time takes in the stopwatch's."""
        target = self.sink.target.replace("{at}", f"127.0.0.1:{self.port}")
        pipeline = f"from events.json | to {target}"
        before = _cpu_of_children()
        return timed([self.binary, pipeline], self.folder).seconds, _cpu_of_children() - before

    def peer(self) -> tuple[float, float]:
        seconds, cpu = self.client("events.json").split()
        return float(seconds), float(cpu)

    def client(self, *arguments: str) -> str:
        return run_client(self.sink.client, self.port, self.folder, *arguments)


def run_client(name: str, port: int, folder: Path, *arguments: str) -> str:
    """Sends a file; or with none, makes the queue, empties it and tells what it held."""
    python, script = servers.service("python/bin/python"), str(PACKAGE / "broker_clients.py")
    command = [python, "-I", script, name, str(port), *arguments]
    finished = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if finished.returncode != 0:
        raise BenchError(f"the client {name} failed: {finished.stderr[-2000:]}")
    return finished.stdout


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
