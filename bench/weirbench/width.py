"""Times every part on ten events and on many, and ranks it by the rate of a plain JSON copy."""

import re
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from . import report
from .common import MB, BenchError, progress
from .process import Timing, timed
from .race import Settings
from .width_routes import COPY, Route, routes

# The share of an input that holds about ten events.
_HANDFUL = 1e-5
_LIMIT_SECONDS = 120


@dataclass(frozen=True)
class _Trial:
    timing: Timing
    # Of the input or of the output, whichever is larger.
    size: int
    node_seconds: float

    @property
    def speed(self) -> float:
        return self.size / MB / self.timing.seconds


def measure(binary: Path, _with_peer: bool, settings: Settings) -> None:
    report.conditions(settings, [])
    copy = _try(binary, COPY, settings.scale, settings, runs=max(5, settings.runs)).speed
    rows, problems = [], []
    for route in [COPY, *routes()]:
        title = f"{route.family}: {route.name}"
        if not re.search(settings.matching, title):
            continue
        try:
            few = _try(binary, route, _HANDFUL, settings, runs=3)
            tenth = _try(binary, route, settings.scale / 10, settings, runs=settings.runs)
            whole = _try(binary, route, settings.scale, settings, runs=settings.runs, node=True)
        except BenchError as error:
            problems.append(f"{title}: {error}")
            progress(problems[-1])
            continue
        row = [
            title.replace("|", r"\|"),
            f"{whole.speed / copy:.2f}",
            f"{whole.speed:,.0f}",
            f"{whole.size / MB / whole.node_seconds:,.0f}",
            f"{few.timing.seconds * 1000:.0f}",
            f"{whole.timing.seconds / tenth.timing.seconds:.1f}",
            *(f"{trial.timing.peak_rss / MB:.0f}" for trial in (tenth, whole)),
        ]
        progress("  ".join(row))
        rows.append((whole.speed, row))
    header = ["Part", "Of a copy's rate", "MB/s", "In a node", "Ten events, ms"]
    header += ["Time against a tenth's", "Peak MB at a tenth", "Peak MB"]
    title = f"MB/s of input or output, whichever is larger; a copy of JSON makes {copy:,.0f}"
    report.table(title, header, [row for _, row in sorted(rows)])
    report.problems(problems)


def _try(
    binary: Path, route: Route, scale: float, settings: Settings, *, runs: int, node: bool = False
) -> _Trial:
    with TemporaryDirectory(prefix="bench-", dir=settings.work) as name:
        folder = Path(name)
        source = route.input.place(scale, folder)
        weir: list[str | Path] = [binary, "--state", "state"]
        if route.before:
            timed([*weir, route.before.replace("$IN", source.name)], folder)
        pipeline, timings = route.pipeline.replace("$IN", source.name), []
        for _ in range(runs):
            _clear(folder, route)
            timings.append(timed([*weir, pipeline], folder, limit=_LIMIT_SECONDS))
        size = max(_size(folder, "made*") or source.stat().st_size, _size(folder, "out*"))
        _clear(folder, route)
        return _Trial(min(timings), size, _in_a_node(binary, pipeline, folder) if node else 0)


def _size(folder: Path, pattern: str) -> int:
    files = [*folder.glob(pattern), *folder.glob(f"{pattern}/*")]
    return sum(file.stat().st_size for file in files if file.is_file())


def _clear(folder: Path, route: Route) -> None:
    for path in [*folder.glob("out*"), *([] if route.before else folder.glob("state"))]:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def _in_a_node(binary: Path, pipeline: str, folder: Path) -> float:
    """The seconds from starting a node until it says that its one pipeline has finished."""
    (folder / "pipelines").mkdir()
    (folder / "pipelines/only.weir").write_text(pipeline)
    command = [str(binary), "serve", "--state", "state", "--listen", "0"]
    began, said = time.perf_counter(), ""
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as node:
        try:
            for said in node.stderr or []:
                if '"finished"' in said:
                    return time.perf_counter() - began
                if '"level":"error"' in said:
                    break
        finally:
            node.terminate()
    raise BenchError(f"the node said: {said}")
