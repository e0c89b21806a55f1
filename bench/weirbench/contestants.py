"""How weir and each peer run a job.

A peer may have several ways to do a job. It tries them all and is credited with the fastest.
"""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from .common import PACKAGE, BenchError
from .jobs import Job
from .process import Timing, TooSlow, timed

WEIR, TENZIR, DUCKDB, CLICKHOUSE = "weir", "Tenzir", "DuckDB", "ClickHouse"

# A way that takes this many times as long as the best so far is abandoned.
_PATIENCE = 1.25

# Quick jobs are repeated for this long, so that one stall of the machine cannot spoil every run.
LEAST_SECONDS = 2.0


def weir_on(threads: int) -> str:
    """The name under which weir runs with a set number of threads."""
    return f"{WEIR} --threads {threads}"


@dataclass(frozen=True)
class Result:
    timing: Timing
    # The pipeline or query that won.
    way: str
    output: Path


class Contestant(ABC):
    name: str
    # Whether the output is in the order of the input, as this contestant is run here.
    keeps_order = False

    @abstractmethod
    def ways(self, job: Job) -> list[str]:
        """The texts to try, with the likely winner first. Empty if it cannot do the job."""

    @abstractmethod
    def time(self, way: str, job: Job, folder: Path, runs: int, limit: float) -> Timing:
        """The best of `runs` runs, each of which writes a new `job.output` in `folder`."""

    def run(self, job: Job, folder: Path, runs: int) -> Result:
        """Tries every way, and keeps the output of the fastest under this contestant's name."""
        output = folder / job.output
        kept = output.with_stem(self.name.replace(" ", ""))
        best: Result | None = None
        for way in self.ways(job):
            # Earlier output must not be on its way to the disk while this is timed.
            output.unlink(missing_ok=True)
            os.sync()
            limit = best.timing.seconds * _PATIENCE if best else 0
            try:
                timing = self.time(way, job, folder, runs, limit)
            except TooSlow:
                continue
            if not output.exists():
                raise BenchError(f"`{way}` wrote no output")
            if best is None or timing < best.timing:
                best = Result(timing, way, output.replace(kept))
        if best is None:
            raise BenchError("has no way to do this job")
        return best


class _Program(Contestant):
    """A contestant timed from the start of its process to the end."""

    @abstractmethod
    def command(self, way: str) -> list[str | Path]: ...

    def time(self, way: str, job: Job, folder: Path, runs: int, limit: float) -> Timing:
        pipe_in = folder / job.input.name if job.piped else None
        timings: list[Timing] = []
        while len(timings) < runs or sum(timing.seconds for timing in timings) < LEAST_SECONDS:
            (folder / job.output).unlink(missing_ok=True)
            # Once a way has finished within the limit, it gets all of its runs.
            allowed = 0 if timings else limit
            timings.append(timed(self.command(way), folder, limit=allowed, pipe_in=pipe_in))
        return Timing(min(timings).seconds, max(timing.peak_rss for timing in timings))


class Weir(_Program):
    keeps_order = True

    def __init__(self, binary: Path, threads: int | None = None) -> None:
        self.name = weir_on(threads) if threads else WEIR
        self._prefix: list[str | Path] = [binary, *(["--threads", str(threads)] if threads else [])]

    def ways(self, job: Job) -> list[str]:
        source = "" if job.piped else f"from {job.input.name}"
        return [" | ".join(filter(None, [source, job.weir, f"to {job.output}"]))]

    def command(self, way: str) -> list[str | Path]:
        return [*self._prefix, way]


class Tenzir(_Program):
    name = TENZIR
    _OLD_ENGINE = "--nova=false "

    def __init__(self, binary: Path) -> None:
        self._binary = binary

    def ways(self, job: Job) -> list[str]:
        if job.tenzir is None:
            return []
        reader, operators = job.tenzir
        source = "from_stdin" if job.piped else f'from_file "{job.input.name}", mmap=true'
        writer = "write_csv" if job.output.endswith(".csv") else "write_ndjson"
        stages = [f"{source} {{ {reader} }}", operators, f'to_file "{job.output}" {{ {writer} }}']
        pipeline = " | ".join(filter(None, stages))
        return [pipeline, self._OLD_ENGINE + pipeline]

    def command(self, way: str) -> list[str | Path]:
        engine = self._OLD_ENGINE.split() if way.startswith(self._OLD_ENGINE) else []
        pipeline = way.removeprefix(self._OLD_ENGINE)
        return [self._binary, "--bare-mode", "--parallelism=max", *engine, pipeline]


class _SqlEngine(Contestant):
    """A contestant timed inside its process. A query that selects `line` writes it as it is."""

    def __init__(self, python: Path) -> None:
        self._python = python

    def time(self, way: str, job: Job, folder: Path, runs: int, limit: float) -> Timing:
        worker = PACKAGE / "sql_worker.py"
        arguments = [self.name, way, job.output, str(runs), str(LEAST_SECONDS), str(limit)]
        with (folder / "seconds.txt").open("w+b") as seconds:
            whole = timed([self._python, "-I", worker, *arguments], folder, stdout=seconds)
            seconds.seek(0)
            return Timing(float(seconds.read()), whole.peak_rss)

    @staticmethod
    def _writes_lines(query: str) -> bool:
        return query.partition(" FROM ")[0].endswith(" line")


class DuckDb(_SqlEngine):
    name = DUCKDB
    keeps_order = True

    def ways(self, job: Job) -> list[str]:
        return [self.statement(query, job) for query in job.duckdb]

    def statement(self, query: str, job: Job) -> str:
        if self._writes_lines(query):
            options = "FORMAT csv, HEADER false, QUOTE '', ESCAPE ''"
        else:
            options = "FORMAT csv" if job.output.endswith(".csv") else "FORMAT json"
        return f"COPY ({query.replace('$INPUT', job.input.name)}) TO '{job.output}' ({options})"


class ClickHouse(_SqlEngine):
    name = CLICKHOUSE

    def ways(self, job: Job) -> list[str]:
        return [
            f"{self._statement(query, job)} SETTINGS storage_file_read_method = '{method}'"
            for query in job.clickhouse
            for method in ["mmap", "pread"]
        ]

    def _statement(self, query: str, job: Job) -> str:
        if self._writes_lines(query):
            form = "LineAsString"
        else:
            form = "CSVWithNames" if job.output.endswith(".csv") else "JSONEachRow"
        query = query.replace("$INPUT", job.input.name)
        return f"{query} INTO OUTFILE '{job.output}' FORMAT {form}"
