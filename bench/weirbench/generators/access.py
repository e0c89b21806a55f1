"""A web access log as CSV: 11 columns, with quoted cells, floats and empty cells."""

from collections.abc import Iterator
from random import Random

from . import clock, private_address

_HEADER = "time,host,client,user,method,path,status,bytes,duration,agent,note\n"
_HOSTS = 1000
_STATUSES = [200] * 15 + [204, 301, 304, 404, 500]
_AGENTS = [
    "curl/8.11.1",
    "Mozilla/5.0 (X11; Linux x86_64) Firefox/133.0",
    "okhttp/4.12.0",
    '"Mozilla/5.0 (KHTML, like Gecko) Chrome/131.0"',
]
_NOTES = [""] * 6 + ["cache miss", "geprüft", '"slow, retried"', '"matched ""legacy"" route"']
_MULTILINE_NOTES = [
    "",
    "cache miss",
    '"upstream failed:\n  connect, timed out\n  gave up"',
    '"line one\n""line two"""',
]


def _rows(notes: list[str]) -> Iterator[str]:
    rng = Random(2)
    now = 0
    yield _HEADER
    while True:
        now += 1 + rng.getrandbits(12)
        user = f"user{rng.getrandbits(12)}" if rng.random() < 0.7 else ""
        duration = rng.randrange(1, 5000) / 1000 if rng.random() < 0.97 else ""
        yield (
            f"{clock(now)}Z,web-{rng.randrange(_HOSTS):03},{private_address(rng.getrandbits(17))},"
            f"{user},{rng.choice(['GET', 'GET', 'GET', 'POST'])},"
            f"/api/v2/orders/{rng.getrandbits(20)},{rng.choice(_STATUSES)},{rng.getrandbits(17)},"
            f"{duration},{rng.choice(_AGENTS)},{rng.choice(notes)}\n"
        )


def rows() -> Iterator[str]:
    """The header, then one row a line. A tenth have a status of 400 or more."""
    return _rows(_NOTES)


def multiline_rows() -> Iterator[str]:
    """Like `rows`, but half of the notes span lines."""
    return _rows(_MULTILINE_NOTES)
