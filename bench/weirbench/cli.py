"""The command line of `bench/run`."""

import argparse
import os
from pathlib import Path

from . import (
    brokers,
    buckets,
    detection,
    kafka,
    keys,
    modules,
    node,
    page,
    probes,
    report,
    riemann,
    scale,
    sources,
    store,
    syslog_tcp,
    topics,
    width,
)
from .common import CACHE, BenchError, progress
from .contestants import ClickHouse, Contestant, DuckDb, Tenzir, Weir
from .extra_jobs import CORPUS_JOBS, EXTRA_JOBS
from .format_jobs import FORMAT_JOBS
from .inputs import CORPUS
from .install import build_weir, install_peers
from .jobs import JOBS, Job
from .race import Settings, run_race

_ALL_JOBS = {job.name: job for job in [*JOBS, *FORMAT_JOBS, *EXTRA_JOBS, *CORPUS_JOBS]}

_DESCRIPTION = """\
Builds weir, runs each job on it and on Tenzir, DuckDB and ClickHouse, checks that
the outputs agree, and prints Markdown: speed, gain from a second thread, peak
memory and start-up time. Progress, with each winning command, goes to standard error.

Each peer tries several ways to do a job and is credited with its fastest. The SQL
engines are told the schema and are timed in-process. weir and Tenzir are timed as
whole processes. Every run writes a new file, which no contestant syncs to disk.

The peers and the seeded inputs are kept in ${XDG_CACHE_HOME:-~/.cache}/weir.
Exit status: 1 if a run failed or outputs disagreed. A missed target is no failure.
"""


def main() -> int:
    options = _parse_arguments()
    try:
        jobs = _chosen_jobs(options)
        settings = Settings(options.work.resolve(), options.scale, options.runs, options.matching)
        settings.work.mkdir(parents=True, exist_ok=True)
        binary = None if options.no_weir else (options.weir or build_weir()).resolve()
        if binary and not (binary.is_file() and os.access(binary, os.X_OK)):
            raise BenchError(f"{binary} is not a program")
        if binary and options.special:
            options.special(binary, not options.weir_only, settings)
            return 0
        if binary and options.memory:
            problems = _measure_memory(jobs, Weir(binary), settings)
        else:
            problems = _measure_speed(jobs, binary, not options.weir_only, settings)
    except (BenchError, OSError) as error:
        progress(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        return 130
    report.problems(problems)
    return 1 if problems else 0


def _measure_speed(
    jobs: list[Job], binary: Path | None, with_peers: bool, settings: Settings
) -> list[str]:
    contestants: list[Contestant] = [Weir(binary)] if binary else []
    threaded = [Weir(binary, threads) for threads in (1, 2)] if binary else []
    versions: list[str] = []
    if with_peers:
        peers = install_peers()
        contestants += [Tenzir(peers.tenzir), DuckDb(peers.python), ClickHouse(peers.python)]
        versions = peers.versions
    # A peer's many ways spread its runs over time. weir's come before and after, to the same end.
    order = [*threaded, *contestants, *threaded, *contestants[: 1 if binary and with_peers else 0]]
    races = [run_race(job, order, settings) for job in jobs]
    start_up = probes.start_up(contestants, settings)

    names = [contestant.name for contestant in contestants]
    report.conditions(settings, versions)
    report.throughput(races, names, settings.runs)
    if threaded:
        report.threads(races)
    report.peak_memory(races, names)
    report.start_up(start_up)
    return [
        f"{race.job.name}, {name}: {problem}"
        for race in [*races, start_up]
        for name, problem in race.problems.items()
    ]


def _measure_memory(jobs: list[Job], weir: Weir, settings: Settings) -> list[str]:
    growths, problems = [], []
    for job in jobs:
        if job.streaming and not job.piped:
            try:
                growths.append(probes.memory_growth(job, weir, settings))
            except BenchError as error:
                problems.append(f"{job.name}: {error}")
    report.conditions(settings, [])
    report.memory_growth(growths)
    return problems


def _chosen_jobs(options: argparse.Namespace) -> list[Job]:
    if options.only:
        jobs = [_ALL_JOBS[name] for name in options.only]
        if not CORPUS and any(job in CORPUS_JOBS for job in jobs):
            raise BenchError("the jobs on real logs need WEIR_CORPUS to name the corpus folder")
        return jobs
    if options.extra:
        return [*JOBS, *FORMAT_JOBS, *EXTRA_JOBS, *(CORPUS_JOBS if CORPUS else [])]
    return JOBS


def _job_list() -> str:
    groups = {
        "jobs": JOBS,
        "with --extra": [*FORMAT_JOBS, *EXTRA_JOBS],
        "with --extra, when WEIR_CORPUS names a folder with suricata/ and zeek-json/": CORPUS_JOBS,
    }
    return "\n\n".join(
        "\n".join([f"{heading}:", *(f"  {job.name:20}{job.title}" for job in jobs)])
        for heading, jobs in groups.items()
    )


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description=_DESCRIPTION,
        epilog=_job_list(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--weir", type=Path, metavar="PATH", help="measure this binary and skip the build")
    who = parser.add_mutually_exclusive_group()
    who.add_argument("--weir-only", action="store_true", help="leave out the peers")
    who.add_argument("--no-weir", action="store_true", help="run only the peers")
    add("--only", nargs="+", choices=_ALL_JOBS, metavar="NAME", help="run only these jobs")
    add("--matching", default="", metavar="REGEX", help="only these rows of a long table")
    add("--extra", action="store_true", help="add the jobs off the common path")
    add(
        "--memory",
        action="store_true",
        help="instead of speed, compare weir's peak RSS at 1x and 10x the input",
    )
    for flag, measure, purpose in [
        ("--syslog-tcp", syslog_tcp.measure, "race rsyslog from TCP to a JSON file"),
        ("--riemann", riemann.measure, "load `from riemann`, and time its alerts"),
        ("--store", store.measure, "race DuckDB over ten million stored events"),
        ("--topics", topics.measure, "race NATS JetStream over a topic, and load a webhook"),
        ("--modules", modules.measure, "race a module's handler against a loop in Node and Python"),
        ("--node", node.measure, "measure 500 idle pipelines, and memory under a 5 GB backlog"),
        ("--tap", page.measure_tap, "measure what an open tap costs a pipeline at full speed"),
        ("--scroll", page.measure_scrolling, "time the page's frames over 100,000 rows"),
        ("--buckets", buckets.measure, "race DuckDB from S3, and follow 100,000 objects"),
        ("--kafka", kafka.measure, "compare the processor time of Kafka with that of kcat"),
        ("--scaling", scale.measure, "time a cold start on Lambda, and a hop through Kafka"),
        ("--detection", detection.measure, "time Sigma rules beside Tenzir, and lookups"),
        ("--width", width.measure, "time every part, and rank it by the rate of a plain copy"),
        ("--sources", sources.measure, "time each source, with weir as its sender"),
        ("--keys", keys.measure, "measure the memory of a million keys"),
        ("--brokers", brokers.measure, "race the Python client of each service that has a sink"),
    ]:
        add(flag, dest="special", action="store_const", const=measure, help=f"instead, {purpose}")
    add("--runs", type=int, default=3, metavar="N", help="the least runs to take the best of (3)")
    add("--scale", type=float, default=1, metavar="F", help="multiply the input sizes by F")
    add(
        "--work",
        type=Path,
        default=CACHE / "work",
        metavar="DIR",
        help="where everyone's inputs and outputs go, such as /dev/shm (default: the cache)",
    )
    options = parser.parse_args()
    if options.runs < 1 or not 0 < options.scale < float("inf"):
        parser.error("--runs and --scale must be above 0")
    if options.no_weir and (options.memory or options.special or options.weir):
        parser.error("--no-weir goes only with the jobs that are listed below, and not with --weir")
    return options
