"""Builds weir and installs the pinned peers."""

import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from .common import CACHE, PACKAGE, BenchError, progress

_PINS = PACKAGE.parent / "peers.txt"

# The newest release for which conda-forge has the extension that reads S3.
S3_DUCKDB = "duckdb==1.5.1"


@dataclass(frozen=True)
class Peers:
    python: Path
    tenzir: Path
    versions: list[str]


def build_weir() -> Path:
    """Builds the release binary and returns its path, wherever cargo keeps its targets."""
    if not shutil.which("cargo"):
        raise BenchError("cargo is not on PATH; install Rust, or name a binary with --weir")
    repository = PACKAGE.parent.parent
    _run("cargo", "build", "--release", cwd=repository)
    metadata = subprocess.check_output(
        ["cargo", "metadata", "--format-version=1", "--no-deps"], cwd=repository
    )
    return Path(json.loads(metadata)["target_directory"]) / "release" / "weir"


def install_peers() -> Peers:
    """Installs the peers into the cache, unless the pinned versions are there already."""
    home = CACHE / "peers"
    python = home / "bin" / "python"
    installed = home / _PINS.name
    pins = _PINS.read_text()
    if not (python.exists() and installed.exists() and installed.read_text() == pins):
        progress(f"installing the peers in {home}")
        shutil.rmtree(home, ignore_errors=True)
        _create_environment(home)
        _run(python, "-m", "pip", "install", "-q", "--root-user-action=ignore", "-r", _PINS)
        installed.write_text(pins)
    # The `tenzir` in bin/ is a Python wrapper, whose start-up would count against Tenzir.
    tenzir = next(home.glob("lib/python*/site-packages/tenzir/bundled/bin/tenzir"), None)
    if tenzir is None:
        raise BenchError("Tenzir's package has no binary for this machine; use --weir-only")
    return Peers(python, tenzir, pins.split())


def install_duckdb_for_s3() -> tuple[Path, Path]:
    """Returns a Python that has DuckDB, and the extension to load."""
    version = S3_DUCKDB.partition("==")[2]
    home = CACHE / f"duckdb-{version}"
    if not home.exists():
        packages = [f"python-duckdb={version}", f"duckdb-extension-httpfs={version}"]
        _run("micromamba", "create", "-qy", "-p", home, "-c", "conda-forge", *packages)
    return home / "bin" / "python", next(home.rglob("httpfs.duckdb_extension"))


def _create_environment(home: Path) -> None:
    for name in ["python3.12", "python3.13", "python3.14", "python3", sys.executable]:
        if shutil.which(name) and _is_recent(name):
            _run(name, "-m", "venv", home)
            return
    if not shutil.which("micromamba"):
        raise BenchError(
            "the peers need Python 3.12 or later; put that or micromamba on PATH, "
            "or use --weir-only"
        )
    _run("micromamba", "create", "-qy", "-p", home, "-c", "conda-forge", "python=3.12", "pip")


def _is_recent(python: str) -> bool:
    """Asks the interpreter itself, since a version manager's stub may not run at all."""
    probe = "import ensurepip, sys; sys.exit(sys.version_info < (3, 12))"
    return subprocess.run([python, "-c", probe], capture_output=True).returncode == 0


def _run(*command: str | Path, cwd: Path | None = None) -> None:
    if subprocess.run(command, cwd=cwd, stdout=sys.stderr).returncode != 0:
        raise BenchError(f"`{' '.join(map(str, command))}` failed")
