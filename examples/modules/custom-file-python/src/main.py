from __future__ import annotations

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from weir import Context, Event

file: TextIO


def setup(context: Context) -> None:
    global file
    file = Path(context.config["path"]).open("a", encoding="utf-8")  # noqa: SIM115


def write(events: list[Event], context: Context) -> None:
    with context.metrics.timer("write").time():
        file.writelines(json.dumps(event, separators=(",", ":")) + "\n" for event in events)
        file.flush()
        # The events count as delivered once this function returns.
        os.fsync(file.fileno())
    context.metrics.counter("written").inc(len(events))


def teardown() -> None:
    file.close()
