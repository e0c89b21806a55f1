"""Checks that two outputs hold the same values.

Spelling, key order and null against absent never count. In aggregates, neither do the last digits
of a float, nor whether a sum of nothing is null or 0.
"""

import csv
import json
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import zip_longest
from pathlib import Path

_encode = json.JSONEncoder(sort_keys=True, check_circular=False).encode


def difference(
    ours: Path, theirs: Path, fields: Sequence[str], *, ordered: bool, grouped: bool
) -> str | None:
    """Describes one way in which the files disagree: in `fields`, or with none, in anything."""
    canonical = _csv_row if ours.suffix == ".csv" else _json_row(grouped)
    canonical = _picked(fields) if fields else canonical
    # How many more times each row is in `ours` than in `theirs`, by its hash.
    surplus: Counter[int] = Counter()
    first_mismatch = 0
    with ours.open("rb") as left, theirs.open("rb") as right:
        for number, pair in enumerate(zip_longest(left, right), 1):
            if pair[0] == pair[1]:
                continue
            try:
                one, other = (hash(line and canonical(line)) for line in pair)
            except (ValueError, csv.Error) as error:
                return f"line {number} cannot be parsed: {error}"
            if one != other:
                first_mismatch = first_mismatch or number
                surplus[one] += 1
                surplus[other] -= 1
    samples = [
        f"only in {path.name}: {line}"
        for path, rows in [(ours, +surplus), (theirs, -surplus)]
        if (line := _find(path, rows, canonical))
    ]
    if samples:
        return "; ".join(samples)
    if ordered and first_mismatch:
        return f"the rows are the same, but their order differs from line {first_mismatch}"
    return None


def _find(path: Path, rows: Counter[int], canonical: Callable[[bytes], str]) -> str | None:
    if rows:
        with path.open("rb") as file:
            for line in file:
                if hash(canonical(line)) in rows:
                    return line.decode().strip()[:1500]
    return None


def _csv_row(line: bytes) -> str:
    return repr(next(csv.reader([line.decode()])))


def _picked(fields: Sequence[str]) -> Callable[[bytes], str]:
    def pick(value: object, name: str) -> object:
        for key in name.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def canonical(line: bytes) -> str:
        row = json.loads(line)
        return repr([str(pick(row, name)) for name in fields])

    return canonical


def _json_row(grouped: bool) -> Callable[[bytes], str]:
    absent = (None, 0) if grouped else (None,)

    def number(text: str) -> float:
        value = float(f"{float(text):.12g}" if grouped else text)
        return int(value) if value.is_integer() else value

    def record(fields: dict[str, object]) -> dict[str, object]:
        return {key: value for key, value in fields.items() if value not in absent}

    decode = json.JSONDecoder(parse_float=number, object_hook=record).decode
    return lambda line: _encode(decode(line.decode()))
