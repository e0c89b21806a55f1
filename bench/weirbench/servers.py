"""Finds and runs programs that listen on loopback."""

import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .common import BenchError

PATIENCE_SECONDS = 90

# Gets the port and a folder to work in, and gives the command that listens.
Server = Callable[[int, Path], list[str]]


def installed(program: str, package: str) -> str:
    path = shutil.which(program) or shutil.which(program, path="/usr/sbin:/sbin")
    if not path:
        raise BenchError(f"{program} is missing; install {package}")
    return path


@contextmanager
def listening(server: Server, folder: Path, env: dict[str, str] | None = None) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = server(port, folder)
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, cwd=folder, env=env, stdin=quiet, stdout=quiet) as process:
        try:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while f":{port:04X} 00000000:0000 0A" not in Path("/proc/net/tcp").read_text():
                if process.poll() is not None or time.monotonic() > deadline:
                    raise BenchError(f"{command[0]} did not begin to listen")
                time.sleep(0.01)
            yield port
        finally:
            process.terminate()
