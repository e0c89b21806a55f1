"""Prints the measurements as Markdown."""

import os
import platform
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from .common import MB
from .contestants import CLICKHOUSE, DUCKDB, TENZIR, WEIR, weir_on
from .probes import REPEATS, Growth
from .race import Race, Settings

_START_UP_TARGET_MS = 10
_MEMORY_TARGET_MB = 100
_THREADS_TARGET = 1.7


def conditions(settings: Settings, versions: list[str]) -> None:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    print(f"- Machine: {cores} cores of {_processor()}, {platform.system()}")
    print(f"- Files: on {_file_system(settings.work)}, at scale {settings.scale:g}")
    if versions:
        print(f"- Peers: {', '.join(pin.replace('==', ' ') for pin in versions)}")


def throughput(races: list[Race], names: list[str], runs: int) -> None:
    compared = WEIR in names and len(names) > 1
    header = ["Job", "Input MB", *names]
    if compared:
        header += ["Against Tenzir (target)", "Against the faster SQL engine (target)"]
    rows = []
    for race in races:
        row = [race.job.title, f"{race.size / MB:,.0f}", *(_speed(race, name) for name in names)]
        if compared:
            sql = max(race.speed(DUCKDB) or 0, race.speed(CLICKHOUSE) or 0)
            row += [
                ratio(race.speed(WEIR), race.speed(TENZIR), race.job.tenzir_target),
                ratio(race.speed(WEIR), sql, race.job.sql_target),
            ]
        rows.append(row)
    table(f"Input MB/s, file to file, best of {runs} or more", header, rows)


def threads(races: list[Race]) -> None:
    one, two = weir_on(1), weir_on(2)
    rows = [
        [
            race.job.title,
            _speed(race, one),
            _speed(race, two),
            ratio(race.speed(two), race.speed(one), _THREADS_TARGET),
        ]
        for race in races
    ]
    table("weir's MB/s by threads", ["Job", "1 thread", "2 threads", "Gain (target)"], rows)


def peak_memory(races: list[Race], names: list[str]) -> None:
    def cell(race: Race, name: str) -> str:
        result = race.results.get(name)
        return f"{result.timing.peak_rss / MB:,.0f}" if result else ""

    table(
        f"Peak RSS in MB, mapped input included (target for streaming: under {_MEMORY_TARGET_MB})",
        ["Job", *names],
        [[race.job.title, *(cell(race, name) for name in names)] for race in races],
    )


def start_up(race: Race) -> None:
    table(
        f"Start-up: one event, file to file (target: under {_START_UP_TARGET_MS} ms)",
        ["Program", "ms"],
        [[name, f"{result.timing.seconds * 1000:.1f}"] for name, result in race.results.items()],
    )


def memory_growth(growths: list[Growth]) -> None:
    table(
        f"weir's peak RSS in MB (target: under {_MEMORY_TARGET_MB}, and the same for both)",
        ["Job", "1x input", f"{REPEATS}x input", "Growth"],
        [
            [
                growth.job.title,
                f"{growth.once / MB:,.0f}",
                f"{growth.repeated / MB:,.0f}",
                f"{growth.repeated / growth.once - 1:+.0%}",
            ]
            for growth in growths
        ],
    )


def problems(found: list[str]) -> None:
    if found:
        print("\n### Problems\n")
        for problem in found:
            print("- " + problem.replace("\n", "\n  "))


def _speed(race: Race, name: str) -> str:
    if name in race.problems:
        return "failed"
    speed = race.speed(name)
    return f"{speed:,.0f}" if speed else ""


def ratio(ours: float | None, theirs: float | None, target: float) -> str:
    if not (ours and theirs):
        return ""
    ratio = ours / theirs
    return f"{ratio:.2f}x ({target:g}x, {'met' if ratio >= target else 'missed'})"


def table(title: str, header: list[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [header, *rows]
    first, *others = (max(3, *map(len, column)) for column in zip(*lines, strict=True))
    lines.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in others)])
    print(f"\n### {title}\n")
    for label, *cells in lines:
        print("| " + " | ".join([label.ljust(first), *map(str.rjust, cells, others)]) + " |")


def _proc(name: str) -> str:
    path = Path("/proc") / name
    return path.read_text() if path.exists() else ""


def _processor() -> str:
    model = re.search(r"^model name\s*: (.+)", _proc("cpuinfo"), re.MULTILINE)
    return model[1] if model else platform.machine()


def _file_system(folder: Path) -> str:
    mounts = [line.split() for line in _proc("mounts").splitlines()]
    kinds = {Path(fields[1].replace("\\040", " ")): fields[2] for fields in mounts}
    places = [folder, *folder.parents]
    return next((kinds[place] for place in places if place in kinds), "an unknown file system")
