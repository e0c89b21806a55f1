"""Times a query inside DuckDB or ClickHouse. Runs under the peers' Python.

Usage: sql_worker.py ENGINE QUERY OUTPUT RUNS LEAST_SECONDS LIMIT

Prints the seconds of the best run, which leave out loading the engine. Gives up early on a query
that takes more than LIMIT seconds once the engine is warm, unless that is 0.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path


def _duckdb() -> Callable[[str], object]:
    import duckdb

    # conda-forge builds the extension for S3 itself, so it lacks DuckDB's signature.
    connection = duckdb.connect(config={"allow_unsigned_extensions": True})
    execute: Callable[[str], object] = connection.execute
    execute("SET enable_progress_bar = false")
    execute("SET autoinstall_known_extensions = false")
    return execute


def _clickhouse() -> Callable[[str], object]:
    from chdb.session import Session

    execute: Callable[[str], object] = Session().query
    execute("SET output_format_json_quote_64bit_integers = 0")
    execute("SET output_format_json_escape_forward_slashes = 0")
    execute("SET format_csv_null_representation = ''")
    return execute


def main(engine: str, query: str, output: str, runs: str, least: str, limit: str) -> None:
    execute = {"DuckDB": _duckdb, "ClickHouse": _clickhouse}[engine]()
    times: list[float] = []
    while len(times) < int(runs) or sum(times) < float(least):
        Path(output).unlink(missing_ok=True)
        start = time.perf_counter()
        execute(query)
        times.append(time.perf_counter() - start)
        allowance = 3 if len(times) == 1 else 1
        if 0 < float(limit) * allowance < min(times):
            break
    print(min(times))


if __name__ == "__main__":
    main(*sys.argv[1:])
