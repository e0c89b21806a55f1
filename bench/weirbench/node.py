"""What a node costs: hundreds of idle pipelines, and a backlog that builds and drains."""

import json
import os
import re
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from . import report
from .common import MB, BenchError, count_lines, progress
from .inputs import EVE
from .process import timed
from .race import Settings

_IDLE_PIPELINES = 500
_IDLE_SECONDS = 20
# Pipelines tick for a moment after they start.
_SETTLING_SECONDS = 5
_STARTING_SECONDS = 120
_BACKLOG = 5000 * MB


def measure(binary: Path, _with_peer: bool, settings: Settings) -> None:
    count = max(1, round(_IDLE_PIPELINES * settings.scale))
    with TemporaryDirectory(prefix="bench-", dir=settings.work) as name:
        folder = Path(name)
        idle = [_idle(binary, folder, count, options) for options in ([], ["--threads", "1"])]
        source = EVE.place(settings.scale, folder)
        most = -(-round(_BACKLOG * settings.scale) // source.stat().st_size)
        backlogs = [_backlog(binary, source, copies) for copies in (max(1, most // 8), most)]
    report.conditions(settings, [])
    title = f"{count} idle pipelines, over {_IDLE_SECONDS} seconds"
    report.table(title, ["Options", "% of a core (target 1)", "Resident MB (target 150)"], idle)
    header = ["Backlog MB", "Publishing, peak MB", "Draining, peak MB"]
    report.table("A backlog in a topic", header, backlogs)


def _idle(binary: Path, parent: Path, count: int, options: list[str]) -> list[str]:
    progress(f"serving {count} idle pipelines")
    with TemporaryDirectory(dir=parent) as name:
        stack, log = Path(name), Path(name) / "log.json"
        (stack / "pipelines").mkdir()
        for n in range(count):
            (stack / f"pipelines/p{n}.weir").write_text(
                f"subscribe t{n} | where n > 0 | to out/{n}.json"
            )
        command = [str(binary), "serve", "--state", ".weir", "--listen", "0", *options]
        with log.open("wb") as said, subprocess.Popen(command, cwd=stack, stderr=said) as node:
            try:
                deadline = time.monotonic() + _STARTING_SECONDS
                while log.read_text().count('"started"') < count:
                    if node.poll() is not None or time.monotonic() > deadline:
                        raise BenchError(f"the node did not start: {log.read_text()[-2000:]}")
                    time.sleep(0.1)
                time.sleep(_SETTLING_SECONDS)
                before = _processor_seconds(node.pid)
                time.sleep(_IDLE_SECONDS)
                share = (_processor_seconds(node.pid) - before) / _IDLE_SECONDS
                status = Path(f"/proc/{node.pid}/status").read_text()
            finally:
                node.terminate()
    resident = int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) * 1024
    return [" ".join(options) or "none", f"{share * 100:.2f}", f"{resident / MB:.0f}"]


def _processor_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _backlog(binary: Path, source: Path, copies: int) -> list[str]:
    """Publishes the file this many times with no subscriber, and then reads all of the topic."""
    size = copies * source.stat().st_size
    progress(f"a backlog of {size / MB:,.0f} MB")
    with TemporaryDirectory(dir=source.parent) as name:
        folder = Path(name)
        for copy in range(copies):
            (folder / f"in-{copy}.json").hardlink_to(source)
        weir = [str(binary), "--state", "state"]
        publish = f"from in-*.json read json | publish t --max-size {2 * size + MB}"
        publishing = timed([*weir, publish], folder)
        drain = "subscribe t --once | fork { to /dev/null write json } | summarize n = count()"
        draining = timed([*weir, f"{drain} | to count.json"], folder)
        if json.loads((folder / "count.json").read_text())["n"] != copies * count_lines(source):
            raise BenchError("the topic did not give back as many events as were published")
    peaks = [f"{timing.peak_rss / MB:.0f}" for timing in (publishing, draining)]
    return [f"{size / MB:,.0f}", *peaks]
