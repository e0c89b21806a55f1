"""The store, beside DuckDB on the same files."""

import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from . import report
from .common import MB
from .contestants import DuckDb, Weir
from .duel import Duel
from .inputs import EVE
from .install import install_peers
from .process import timed
from .race import Settings

# The input is imported this many times, which makes ten million events.
_COPIES = 17
_FILES = "read_parquet('state/store/events/**/*.parquet', union_by_name = true)"
_STORED = f'SELECT * EXCLUDE ("#shape", "#row", "#time", "#rest") FROM {_FILES}'


def measure(binary: Path, with_peer: bool, settings: Settings) -> None:
    peers = install_peers() if with_peer else None
    duckdb = DuckDb(peers.python) if peers else None
    with TemporaryDirectory(prefix="bench-", dir=settings.work) as name:
        folder = Path(name)
        source = EVE.place(settings.scale, folder)
        imports = [_import(binary, source, copies) for copies in (1, _COPIES)]
        duel = Duel(Weir(binary), duckdb, folder, settings.runs)
        os.environ["WEIR_STATE"] = str(folder / "state")
        rows = [duel.row(*job) for job in _jobs(source)]
    report.conditions(settings, peers.versions if peers else [])
    report.table("Import", ["Input MB", "MB/s", "Stored MB", "Peak MB"], imports)
    report.table("Queries, in seconds", Duel.HEADER, rows)


def _import(binary: Path, source: Path, copies: int) -> list[str]:
    state = "state" if copies == _COPIES else "small"
    pipeline = f"from {' '.join([source.name] * copies)} | import"
    timing = timed([binary, "--state", state, pipeline], source.parent)
    size = source.stat().st_size * copies
    stored = sum(path.stat().st_size for path in (source.parent / state).rglob("*.parquet"))
    figures = (size, size / timing.seconds, stored, timing.peak_rss)
    return [f"{figure / MB:,.0f}" for figure in figures]


def _jobs(source: Path) -> list[tuple[str, str, str]]:
    """Each has a title, a pipeline and a query."""
    with source.open() as file:
        addresses = [json.loads(line)["src_ip"] for line in file]
    address = addresses[len(addresses) // 2]
    subnet = address.rpartition(".")[0]
    found = [
        ("One address", f"src_ip == {address}", f"src_ip = '{address}'"),
        (
            "One address, either way",
            f"src_ip == {address} or dest_ip == {address}",
            f"src_ip = '{address}' OR dest_ip = '{address}'",
        ),
        ("One /24", f"src_ip in {subnet}.0/24", f"src_ip LIKE '{subnet}.%'"),
    ]
    return [
        *(
            (title, f"export | where {ours}", f"{_STORED} WHERE {theirs}")
            for title, ours, theirs in found
        ),
        (
            "Count by event type",
            "export | summarize n = count() by event_type",
            f"SELECT event_type, count(*) AS n FROM {_FILES} GROUP BY event_type",
        ),
    ]
