"""What `by` takes for each of a million keys, and what it gives back when they are idle."""

import re
import socket
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from . import report
from .common import MB, BenchError, count_lines, progress
from .race import Settings

_KEYS = 1_000_000
_IDLE_SECONDS = 15
_OPERATORS = ["changed state", "throttle 1 --per 5s"]


def measure(binary: Path, _with_peer: bool, settings: Settings) -> None:
    count = max(1, round(_KEYS * settings.scale))
    rows = [_row(binary, operator, count, settings) for operator in _OPERATORS]
    report.conditions(settings, [])
    header = ["Operator", "Bytes a key (target 500)", "With a checkpoint", "MB once idle"]
    report.table(f"{count:,} keys, from a socket", header, rows)


def _row(binary: Path, operator: str, count: int, settings: Settings) -> list[str]:
    progress(operator)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    pipeline = (
        f"from tcp :{port} --listen | by host --idle {_IDLE_SECONDS}s {{ {operator} }}"
        " | select host | to out.json"
    )
    with (
        TemporaryDirectory(prefix="bench-", dir=settings.work) as name,
        subprocess.Popen([binary, "--state", "state", pipeline], cwd=name) as weir,
    ):
        try:
            time.sleep(1)
            before, now = _memory(weir.pid, "VmRSS"), int(time.time())
            line = '{"time":%d,"host":"web-%07d.example.org","state":"ok"}\n'
            with socket.create_connection(("127.0.0.1", port)) as sender:
                sender.sendall("".join(line % (now, n) for n in range(count)).encode())
            time.sleep(_IDLE_SECONDS / 2)
            if count_lines(Path(name) / "out.json") != count:
                raise BenchError("not every key has come out")
            held, peak = (_memory(weir.pid, kind) - before for kind in ("VmRSS", "VmHWM"))
            time.sleep(_IDLE_SECONDS)
            after = _memory(weir.pid, "VmRSS")
        finally:
            weir.terminate()
    return [f"`{operator}`", f"{held / count:.0f}", f"{peak / count:.0f}", f"{after / MB:.0f}"]


def _memory(pid: int, kind: str) -> int:
    return int(re.findall(rf"{kind}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024
