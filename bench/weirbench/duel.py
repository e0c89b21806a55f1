"""One job, timed in weir and in DuckDB, where the input is not a file."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from . import report
from .common import MB, BenchError, count_lines, progress
from .contestants import DuckDb, Weir
from .inputs import EVE
from .jobs import Job


@dataclass(frozen=True)
class Duel:
    weir: Weir
    duckdb: DuckDb | None
    folder: Path
    runs: int
    # Statements that come before each query.
    set_up: str = ""

    HEADER: ClassVar = ["Job", "Rows", "weir", "DuckDB", "Against DuckDB", "weir's peak MB"]

    def row(self, title: str, pipeline: str, *queries: str) -> list[str]:
        """DuckDB is credited with its fastest query. The outputs must have as many lines."""
        progress(title)
        job = Job(title, title, EVE, weir="")
        ours = self.weir.time(f"{pipeline} | to {job.output}", job, self.folder, self.runs, 0)
        rows, times = count_lines(self.folder / job.output), []
        for query in queries:
            if self.duckdb:
                way = self.set_up + self.duckdb.statement(query, job)
                times.append(self.duckdb.time(way, job, self.folder, self.runs, 0).seconds)
                if count_lines(self.folder / job.output) != rows:
                    raise BenchError(f"{title}: weir gave {rows} rows, and DuckDB another number")
        theirs = min(times, default=None)
        return [
            title,
            f"{rows:,}",
            f"{ours.seconds:.3f}",
            f"{theirs:.3f}" if theirs else "",
            report.ratio(theirs, ours.seconds, 1),
            f"{ours.peak_rss / MB:.0f}",
        ]
