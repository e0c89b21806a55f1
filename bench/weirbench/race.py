"""Runs one job on every contestant and checks their outputs against each other."""

from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from .common import MB, BenchError, progress
from .compare import difference
from .contestants import DUCKDB, Contestant, Result
from .jobs import Job


@dataclass(frozen=True)
class Settings:
    work: Path
    scale: float
    runs: int
    # Of a benchmark's many rows, only those whose names match are measured.
    matching: str


@dataclass
class Race:
    job: Job
    size: int
    results: dict[str, Result] = field(default_factory=dict)
    # Why a contestant has no result: it failed, or its output was not like the others.
    problems: dict[str, str] = field(default_factory=dict)

    def speed(self, name: str) -> float | None:
        """MB/s, if the contestant did the job."""
        result = self.results.get(name)
        return self.size / MB / result.timing.seconds if result else None


def run_race(job: Job, contestants: list[Contestant], settings: Settings) -> Race:
    race = Race(job, job.input.size(settings.scale))
    with TemporaryDirectory(prefix="bench-", dir=settings.work) as name:
        folder = Path(name)
        job.input.place(settings.scale, folder)
        for contestant in contestants:
            if not contestant.ways(job):
                continue
            try:
                result = contestant.run(job, folder, settings.runs)
            except BenchError as error:
                race.problems[contestant.name] = str(error)
                progress(f"{job.name}: {contestant.name} failed")
            else:
                earlier = race.results.get(contestant.name, result)
                race.results[contestant.name] = min(earlier, result, key=lambda each: each.timing)
                seconds = result.timing.seconds
                progress(f"{job.name}: {contestant.name} took {seconds:.3f} s with {result.way}")
        _check(race, [each for each in dict.fromkeys(contestants) if each.name in race.results])
    return race


def _check(race: Race, finishers: list[Contestant]) -> None:
    """Withdraws each result that differs from DuckDB's, or failing that from the first."""
    if not finishers:
        return
    # DuckDB is the one peer that keeps the order, so it can vouch for weir's.
    judge = next((each for each in finishers if each.name == DUCKDB), finishers[0])
    expected = race.results[judge.name].output
    if expected.stat().st_size == 0:
        race.problems[judge.name] = "its output is empty, so there is nothing to compare"
        del race.results[judge.name]
    for contestant in finishers:
        if contestant is judge:
            continue
        ordered = contestant.keeps_order and judge.keeps_order and not race.job.grouped
        output = race.results[contestant.name].output
        job = race.job
        if found := difference(
            output, expected, job.compared, ordered=ordered, grouped=job.grouped
        ):
            race.problems[contestant.name] = f"disagrees with {judge.name}: {found}"
            del race.results[contestant.name]
