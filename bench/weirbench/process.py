"""Times one run of a command."""

import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from .common import PACKAGE, BenchError


@dataclass(frozen=True, order=True)
class Timing:
    seconds: float
    peak_rss: int


class TooSlow(BenchError):
    """The command was stopped at its time limit."""


def timed(
    command: Sequence[str | Path],
    folder: Path,
    *,
    limit: float = 0,
    pipe_in: Path | None = None,
    stdout: IO[bytes] | int | None = subprocess.DEVNULL,
) -> Timing:
    """Runs `command` in `folder`, with the file `pipe_in` coming through a pipe."""
    report = folder / "stopwatch.txt"
    with ExitStack() as stack:
        stdin: IO[bytes] | int | None = subprocess.DEVNULL
        if pipe_in:
            cat = subprocess.Popen(["cat", pipe_in], stdout=subprocess.PIPE)
            stdin = stack.enter_context(cat).stdout
        finished = subprocess.run(
            [sys.executable, "-IS", PACKAGE / "stopwatch.py", report, str(limit), *command],
            cwd=folder,
            stdin=stdin,
            stdout=stdout,
            stderr=subprocess.PIPE,
        )
    complaint = finished.stderr.decode(errors="replace").strip()[-2000:]
    if finished.returncode != 0:
        raise BenchError(f"the stopwatch failed: {complaint}")
    seconds, peak_rss, status = report.read_text().split()
    if status == "0":
        return Timing(float(seconds), int(peak_rss))
    if 0 < limit <= float(seconds):
        raise TooSlow(f"stopped after {limit:.1f} s")
    raise BenchError(f"exit status {status}: {complaint}")
