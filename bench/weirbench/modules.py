"""A handler in a module, beside the same handler in a plain loop of its own language."""

import json
import resource
import shutil
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory

from . import report
from .common import PACKAGE, BenchError, count_lines, progress
from .inputs import EVE
from .process import timed
from .race import Settings
from .servers import installed

_HANDLERS = PACKAGE.parent / "handlers"
_TITLES = {"fields": "reads two fields and adds one", "walk": "walks the whole event"}


@dataclass(frozen=True)
class _Language:
    program: str
    ending: str
    entry: str
    # Each way's title, manifest, and target for the first handler.
    ways: list[tuple[str, str, float | None]]


_LANGUAGES = [
    _Language(
        "node",
        "js",
        "index.js",
        [
            ("Embedded JavaScript", "runtime: js", 4),
            ("Embedded JavaScript, parallel", "runtime: js\nparallel: true", 4),
            ("On Node", "runtime: node", None),
        ],
    ),
    _Language(
        "python3",
        "py",
        "main.py",
        [
            ("Python", "runtime: python", 2),
            ("Python, parallel", "runtime: python\nparallel: true", 2),
        ],
    ),
]


def measure(binary: Path, with_peer: bool, settings: Settings) -> None:
    report.conditions(settings, [])
    with TemporaryDirectory(prefix="bench-", dir=settings.work) as name:
        source = EVE.place(settings.scale, Path(name))
        for handler, title in _TITLES.items():
            race = _Race(binary, source, count_lines(source), settings.runs, with_peer)
            rows = [row for language in _LANGUAGES for row in race.rows(language, handler)]
            header = ["Runs as", "Events/s", "CPU µs an event", "Against the loop"]
            report.table(f"A handler that {title}", header, rows)


@dataclass(frozen=True)
class _Race:
    binary: Path
    source: Path
    events: int
    runs: int
    with_peer: bool

    def rows(self, language: _Language, handler: str) -> list[list[str]]:
        folder, script = self.source.parent, _HANDLERS / f"{handler}.{language.ending}"
        rows, theirs = [], None
        if self.with_peer:
            loop = [installed(language.program, language.program), f"loop.{language.ending}"]
            command = [loop[0], str(_HANDLERS / loop[1]), str(script), self.source.name]
            theirs, cpu = self._best([*command, "theirs.json"], "theirs.json")
            rows.append([f"A line loop in {language.program}", f"{theirs:,.0f}", cpu, ""])
        (folder / "module/src").mkdir(parents=True, exist_ok=True)
        shutil.copy(script, folder / "module/src" / language.entry)
        for title, manifest, target in language.ways:
            (folder / "module/module.yaml").write_text(manifest)
            pipeline = f"from {self.source.name} read json | module ./module | to ours.json"
            ours, cpu = self._best([str(self.binary), pipeline], "ours.json")
            against = f"{ours / theirs:.2f}x" if theirs else ""
            if theirs:
                _check(title, folder / "ours.json", folder / "theirs.json")
                if target and handler == "fields":
                    against = report.ratio(ours, theirs, target)
            rows.append([title, f"{ours:,.0f}", cpu, against])
        return rows

    def _best(self, command: list[str], output: str) -> tuple[float, str]:
        """The most events a second, and the least CPU time of all processes together."""
        progress(" ".join(command))
        walls, cpus = [], []
        for _ in range(self.runs):
            (self.source.parent / output).unlink(missing_ok=True)
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            walls.append(timed(command, self.source.parent).seconds)
            cpus.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
        return self.events / min(walls), f"{1e6 * min(cpus) / self.events:.1f}"


def _check(title: str, ours: Path, theirs: Path) -> None:
    with ours.open("rb") as left, theirs.open("rb") as right:
        for one, other in zip_longest(left, right, fillvalue=b"null"):
            if one != other and json.loads(one) != json.loads(other):
                raise BenchError(f"{title}: weir gave {one!r}, and the loop {other!r}")
