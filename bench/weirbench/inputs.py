"""The input files: how each is made, and their cache."""

import gzip
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

from .common import CACHE, MB, PACKAGE, BenchError, progress
from .generators import access, eve, sensors, unique

CORPUS = os.environ.get("WEIR_CORPUS", "")


@dataclass(frozen=True)
class Input:
    """A file made of the records that `make` yields for a scale."""

    name: str
    make: Callable[[float], Iterable[bytes]]
    # The input whose size counts towards MB/s, when this one is a compressed copy of it.
    plain: "Input | None" = None
    # Whatever decides the contents, other than the code and the scale.
    origin: str = ""

    def path(self, scale: float) -> Path:
        """The cached file, made first if it is missing or out of date."""
        path = CACHE / "inputs" / f"scale-{scale:g}" / self.name
        stamp = path.with_name(f".{self.name}.stamp")
        recipe = _code_digest() + self.origin
        if not (path.exists() and stamp.exists() and stamp.read_text() == recipe):
            progress(f"generating {path}")
            path.parent.mkdir(parents=True, exist_ok=True)
            stamp.unlink(missing_ok=True)
            with gzip.open(path, "wb", 6) if self.plain else path.open("wb") as file:
                file.writelines(self.make(scale))
            stamp.write_text(recipe)
        return path

    def size(self, scale: float) -> int:
        return (self.plain or self).path(scale).stat().st_size

    def place(self, scale: float, folder: Path) -> Path:
        """Puts the file in `folder`, by a link where the file system allows it."""
        source, target = self.path(scale), folder / self.name
        try:
            target.hardlink_to(source)
        except OSError:
            shutil.copyfile(source, target)
        return target


def _code_digest() -> str:
    sources = [Path(__file__), *sorted(PACKAGE.glob("generators/*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def _up_to(megabytes: float, records: Iterable[bytes]) -> Iterator[bytes]:
    remaining = megabytes * MB
    for record in records:
        yield record
        remaining -= len(record)
        if remaining <= 0:
            return


def _generated(name: str, megabytes: int, records: Callable[[], Iterable[str]]) -> Input:
    return Input(name, lambda scale: _up_to(megabytes * scale, map(str.encode, records())))


def _eve_lines(scale: float) -> Iterator[bytes]:
    with EVE.path(scale).open("rb") as file:
        yield from file


def _eve_blocks(scale: float) -> Iterator[bytes]:
    with EVE.path(scale).open("rb") as file:
        yield from iter(lambda: file.read(MB), b"")


def _eve_with_spaces(scale: float, indent: int | None = None) -> Iterator[bytes]:
    encode = json.JSONEncoder(ensure_ascii=False, indent=indent).encode
    return (f"{encode(json.loads(line))}\n".encode() for line in _eve_lines(scale))


def _eve_as_array(scale: float) -> Iterator[bytes]:
    yield b"["
    for index, line in enumerate(_eve_lines(scale)):
        yield (b"," if index else b"") + line.rstrip()
    yield b"]\n"


def _capture(scale: float) -> Iterator[bytes]:
    return _up_to(300 * scale, sensors.capture())


def _flow_log(scale: float) -> Iterator[bytes]:
    records = _up_to(40 * scale, map(str.encode, sensors.nsg_records()))
    yield b'{"records":[' + b",".join(records) + b"]}"


def _from_corpus(name: str, pattern: str) -> Input:
    def make(scale: float) -> Iterator[bytes]:
        lines: list[bytes] = []
        for path in sorted(Path(CORPUS).glob(pattern)):
            data = path.read_bytes()
            text = gzip.decompress(data) if path.suffix == ".gz" else data
            lines += [line + b"\n" for line in text.splitlines() if line]
        if not lines:
            raise BenchError(f"WEIR_CORPUS names {CORPUS}, which has no {pattern}")
        return _up_to(200 * scale, cycle(lines))

    return Input(name, make, origin=CORPUS)


EVE = _generated("eve.json", 350, eve.lines)
ACCESS = _generated("access.csv", 150, access.rows)
ONE_EVENT = Input("one-event.json", lambda _: [next(eve.lines()).encode()])

EVE_SPACED = Input("eve-spaced.json", _eve_with_spaces)
# Only a part of the events, because Python indents slowly.
EVE_INDENTED = Input(
    "eve-indented.json", lambda scale: _up_to(200 * scale, _eve_with_spaces(scale, indent=2))
)
EVE_ARRAY = Input("eve-array.json", _eve_as_array)
EVE_GZIP = Input("eve.json.gz", _eve_blocks, plain=EVE)
UNIQUE_KEYS = _generated("unique-keys.json", 100, unique.keys)
IDS = _generated("ids.json", 120, unique.ids)
ACCESS_MULTILINE = _generated("access-multiline.csv", 100, access.multiline_rows)

ZEEK = _generated("conn.log", 80, sensors.zeek_conn)
SYSLOG = _generated("syslog.log", 80, sensors.syslog)
CEF = _generated("events.cef", 80, sensors.cef)
CAPTURE = Input("capture.pcap", _capture)
FLOW_LOG = Input("PT1H.json", _flow_log)

CORPUS_SURICATA = _from_corpus("corpus-suricata.json", "suricata/eve.json")
CORPUS_ZEEK = _from_corpus("corpus-zeek.json", "zeek-json/*.json*")
