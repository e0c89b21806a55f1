"""Places, errors and progress messages that every part shares."""

import os
import sys
from functools import partial
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "weir"
MB = 1_000_000


class BenchError(Exception):
    """A failure whose message is all that the user needs to see."""


def progress(message: str) -> None:
    """Writes to standard error, which leaves standard output to the report."""
    print(message, file=sys.stderr, flush=True)


def count_lines(path: Path) -> int:
    with path.open("rb") as file:
        return sum(block.count(b"\n") for block in iter(partial(file.read, 1 << 20), b""))
