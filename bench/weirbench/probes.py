"""Measurements other than throughput: start-up time, and memory as the input grows."""

import subprocess
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from .common import BenchError, progress
from .contestants import Contestant, Weir
from .inputs import ONE_EVENT
from .jobs import Job
from .process import timed
from .race import Race, Settings, run_race
from .readers import TENZIR_JSON

REPEATS = 10


@dataclass(frozen=True)
class Growth:
    """Peak RSS on the input, and on `REPEATS` times as much."""

    job: Job
    once: int
    repeated: int


def start_up(contestants: list[Contestant], settings: Settings) -> Race:
    """Copies one event from file to file. Only whole processes take part."""
    job = Job("start-up", "Start-up", ONE_EVENT, weir="", tenzir=(TENZIR_JSON, ""))
    return run_race(job, contestants, replace(settings, runs=max(settings.runs, 10)))


def memory_growth(job: Job, weir: Weir, settings: Settings) -> Growth:
    with TemporaryDirectory(prefix="bench-", dir=settings.work) as name:
        folder = Path(name)
        source = job.input.place(settings.scale, folder)
        once, lines = _peak(job, weir, source, 1)
        repeated, more_lines = _peak(job, weir, source, REPEATS)
    if job.grouped:
        expected = lines
    else:
        header = int(job.output.endswith(".csv"))
        expected = (lines - header) * REPEATS + header
    if more_lines != expected:
        raise BenchError(f"{REPEATS} times the input gave {more_lines} lines, not {expected}")
    return Growth(job, once, repeated)


def _peak(job: Job, weir: Weir, source: Path, copies: int) -> tuple[int, int]:
    """Peak RSS and lines written. The input is links and the output a pipe, to spare the disk."""
    progress(f"{job.name}: memory at {copies}x")
    links = source.with_name(f"x{copies}")
    links.mkdir()
    for copy in range(copies):
        (links / f"{copy}-{source.name}").hardlink_to(source)
    writer = f"write {Path(job.output).suffix[1:]}"
    pipeline = " | ".join(filter(None, [f"from {links.name}/*-{source.name}", job.weir, writer]))
    with subprocess.Popen(["wc", "-l"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as counter:
        timing = timed(weir.command(pipeline), source.parent, stdout=counter.stdin)
        return timing.peak_rss, int(counter.communicate()[0])
