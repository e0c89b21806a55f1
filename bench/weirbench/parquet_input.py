"""A Parquet file that another program has written."""

import subprocess
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from .inputs import EVE, Input
from .install import install_peers


def _from_duckdb(scale: float) -> Iterator[bytes]:
    with TemporaryDirectory() as folder:
        path = Path(folder) / "eve.parquet"
        query = f"COPY (FROM read_json('{EVE.path(scale)}')) TO '{path}'"
        query = f"SET enable_progress_bar = false; {query}"
        script = "import duckdb, sys; duckdb.connect().execute(sys.argv[1])"
        subprocess.run([install_peers().python, "-c", script, query], check=True)
        yield path.read_bytes()


PARQUET = Input("eve.parquet", _from_duckdb)
