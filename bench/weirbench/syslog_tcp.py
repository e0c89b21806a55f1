"""Syslog over TCP into a JSON file, beside rsyslog."""

import json
import socket
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from . import report
from .common import MB, BenchError, count_lines, progress
from .inputs import SYSLOG
from .race import Settings
from .servers import PATIENCE_SECONDS, Server, installed, listening

TARGET = 2
CLIENTS = (1, 4)
# How many times the input is sent in all, shared out among the clients.
_COPIES = 4
_OUTPUT = "out.json"

# weir's fields, and rsyslog's properties for them. It leaves structured data as text.
_PROPERTIES = {
    "facility": 'name="syslogfacility" datatype="number"',
    "severity": 'name="syslogseverity" datatype="number"',
    "timestamp": 'name="timereported" dateFormat="rfc3339"',
    "hostname": 'name="hostname"',
    "app_name": 'name="app-name"',
    "process_id": 'name="procid"',
    "message_id": 'name="msgid"',
    "structured_data": 'name="structured-data"',
    "message": 'name="msg"',
}
_RSYSLOG_QUEUES = {
    "direct": 'queue.type="Direct"',
    "one worker": 'queue.type="FixedArray" queue.size="200000" queue.dequeueBatchSize="4096"',
    "two workers": 'queue.type="FixedArray" queue.size="200000" queue.dequeueBatchSize="4096" '
    'queue.workerThreads="2" queue.workerThreadMinimumMessages="4096"',
}


def measure(binary: Path, with_peer: bool, settings: Settings) -> None:
    ways: list[tuple[str, str, Server]] = [("weir", "", partial(_weir, binary))]
    versions = []
    if with_peer:
        rsyslogd = installed("rsyslogd", "rsyslog, or use --weir-only")
        versions = ["rsyslog==" + subprocess.check_output([rsyslogd, "-v"], text=True).split()[1]]
        ways += [
            ("rsyslog", f"{module}, {name}", partial(_rsyslog, rsyslogd, module, queue))
            for module in ("imptcp", "imtcp")
            for name, queue in _RSYSLOG_QUEUES.items()
        ]
    with TemporaryDirectory(prefix="bench-", dir=settings.work) as name:
        source = SYSLOG.place(settings.scale, Path(name))
        rows = [_row(ways, source, clients, settings.runs) for clients in CLIENTS]
    report.conditions(settings, versions)
    header = ["Clients", "weir", "rsyslog", "Against rsyslog (target)"]
    report.table("Syslog over TCP to a JSON file, in MB/s", header, rows)


def _row(ways: list[tuple[str, str, Server]], source: Path, clients: int, runs: int) -> list[str]:
    """Each program is credited with its fastest way."""
    best: dict[str, float] = {}
    tallies = []
    for run in range(runs):
        for program, way, server in ways:
            speed = source.stat().st_size * _COPIES / MB / _time(server, source, clients)
            progress(f"{clients} client(s), {program} {way}: {speed:,.0f} MB/s")
            if run == 0 and program not in best:
                tallies.append(_tally(source.with_name(_OUTPUT)))
            best[program] = max(best.get(program, 0), speed)
    if any(tally != tallies[0] for tally in tallies):
        raise BenchError("weir and rsyslog wrote different events")
    ours, theirs = best["weir"], best.get("rsyslog")
    against = report.ratio(ours, theirs, TARGET)
    return [str(clients), f"{ours:,.0f}", f"{theirs:,.0f}" if theirs else "", against]


def _time(server: Server, source: Path, clients: int) -> float:
    """From the first connection until the last event is in the file."""
    output = source.with_name(_OUTPUT)
    output.unlink(missing_ok=True)
    expected = count_lines(source) * _COPIES
    with listening(server, source.parent) as port:
        start = time.time()
        with ThreadPoolExecutor(clients) as pool:
            list(pool.map(partial(_send, source, _COPIES // clients), [port] * clients))
        # Counting takes a core, so it waits until the file has stopped growing.
        while True:
            time.sleep(0.3)
            written = output.stat().st_mtime if output.exists() else start
            quiet = time.time() - written
            if quiet > 0.25 and output.exists() and count_lines(output) == expected:
                return output.stat().st_mtime - start
            if quiet > PATIENCE_SECONDS:
                raise BenchError(f"the file does not have {expected} events")


def _send(source: Path, copies: int, port: int) -> None:
    with socket.create_connection(("127.0.0.1", port)) as link, source.open("rb") as file:
        for _ in range(copies):
            file.seek(0)
            link.sendfile(file)


def _weir(binary: Path, port: int, folder: Path) -> list[str]:
    pipeline = f"from tcp 127.0.0.1:{port} --listen read syslog | to file {_OUTPUT}"
    return [str(binary), "--state", str(folder), pipeline]


def _rsyslog(rsyslogd: str, module: str, queue: str, port: int, folder: Path) -> list[str]:
    properties = "\n".join(
        f'property(outname="{field}" {source} format="jsonf")'
        for field, source in _PROPERTIES.items()
    )
    configuration = folder / "rsyslog.conf"
    configuration.write_text(f"""
global(net.enableDNS="off" parser.escapeControlCharactersOnReceive="off")
module(load="{module}")
template(name="json" type="list" option.jsonf="on") {{
{properties}
}}
ruleset(name="wire" {queue}) {{
  action(type="omfile" file="{folder / _OUTPUT}" template="json" ioBufferSize="1m")
}}
input(type="{module}" address="127.0.0.1" port="{port}" ruleset="wire")
""")
    return [rsyslogd, "-n", "-f", str(configuration), "-i", str(folder / "rsyslog.pid")]


def _tally(output: Path) -> Counter[int]:
    """The events, in any order, by the fields that both programs spell alike."""
    fields = ("facility", "severity", "hostname", "app_name", "message")
    with output.open("rb") as file:
        return Counter(hash(tuple(map(json.loads(line).get, fields))) for line in file)
