"""Runs a command and records its wall time and peak memory.

Usage: stopwatch.py REPORT LIMIT COMMAND...

A child's peak RSS starts from that of the process that forked it, so measuring takes a parent
as small as this one. REPORT receives the seconds, the bytes and the exit status. The command is
killed after LIMIT seconds, unless that is 0.
"""

import os
import signal
import sys
import time


def main(report: str, limit: str, *command: str) -> None:
    start = time.perf_counter()
    child = os.fork()
    if child == 0:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        try:
            os.execv(command[0], command)
        except OSError as error:
            print(f"cannot run {command[0]}: {error.strerror}", file=sys.stderr, flush=True)
            os._exit(127)
    signal.signal(signal.SIGALRM, lambda *_: os.kill(child, signal.SIGKILL))
    signal.setitimer(signal.ITIMER_REAL, float(limit))
    _, status, usage = os.wait4(child, 0)
    seconds = time.perf_counter() - start
    signal.setitimer(signal.ITIMER_REAL, 0)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    with open(report, "w") as file:  # noqa: PTH123 (pathlib would make this process larger)
        print(seconds, peak, os.waitstatus_to_exitcode(status), file=file)


if __name__ == "__main__":
    main(*sys.argv[1:])
