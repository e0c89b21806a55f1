"""Inputs for the survey of every part: one kind of ordinary event, and several awkward shapes."""

import base64
import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random

from .generators import clock, compact, private_address
from .inputs import Input

_DIGEST = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()
_AGENTS = [
    "Mozilla/5.0 (Macintosh; Intel Mac OS X 14_5) AppleWebKit/605.1.15 Version/17.5 Safari/605.1",
    "Mozilla/5.0 (Linux; Android 15; Pixel 9) AppleWebKit/537.36 Chrome/{}.0 Mobile Safari/537.36",
    "python-requests/2.{}",
]
_WORDS = ["disk", "queue", "login", "refused", "slow", "retry", "backup", "cache", "timeout"]
_FOREIGN = ["Überweisung", "пароль", "接続が切れました", "σφάλμα", "خطأ", "🔥", "naïve", "서버"]

Record = dict[str, object]


def _input(name: str, count: int, line: Callable[[Random, int], str]) -> Input:
    """`count` lines, and never fewer than ten, each made from a generator and its number."""

    def make(scale: float) -> Iterator[bytes]:
        rng = Random(name)
        return (f"{line(rng, n)}\n".encode() for n in range(max(10, round(count * scale))))

    return Input(name, make, origin=_DIGEST)


def _events(name: str, count: int, body: Callable[[Random], Record]) -> Input:
    def line(rng: Random, number: int) -> str:
        head = {"time": f"{clock(number * 3600)}Z", "host": f"web-{rng.getrandbits(10)}"}
        return compact({**head, "n": rng.getrandbits(24), **body(rng)})

    return _input(name, count, line)


def _ordinary(rng: Random) -> Record:
    site, user = f"shop{rng.getrandbits(12)}.example.co.uk", f"user{rng.getrandbits(14)}"
    return {
        "src": private_address(rng.getrandbits(20)),
        "dst": f"198.18.{rng.getrandbits(8)}.{rng.getrandbits(8)}",
        "port": rng.choice([22, 53, 80, 443, 443, 8443]),
        "load": rng.randrange(10_000) / 100,
        "state": "ok" if rng.random() < 0.9 else "critical",
        "user": {"name": user, "id": rng.getrandbits(16), "admin": rng.random() < 0.1},
        "tags": rng.sample(_WORDS, rng.randint(1, 4)),
        "site": site,
        "url": f"https://{site}/cart/{rng.getrandbits(16)}.html?q=red%20{rng.choice(_WORDS)}&p=2",
        "message": f"Session of {user} {' '.join(rng.sample(_WORDS, 3))} in {rng.getrandbits(9)}ms",
        "body": f"action=allow rule={rng.getrandbits(6)} zone={rng.choice(_WORDS)}",
        "token": base64.b64encode(user.encode()).decode(),
        "agent": rng.choice(_AGENTS).format(rng.randrange(100, 140)),
    }


def _deep(rng: Random) -> Record:
    record: Record = {"leaf": rng.getrandbits(20)}
    for level in range(40):
        record = {f"l{level}": [record] if level % 8 == 0 else record, "v": rng.getrandbits(8)}
    return record


def _wide(rng: Random) -> Record:
    return {f"field_{n}": rng.getrandbits(16) if n % 2 else rng.choice(_WORDS) for n in range(500)}


def _long(rng: Random) -> Record:
    lines = (f'at "{rng.choice(_WORDS)}" in C:\\app\\{rng.getrandbits(32):x}.cs' for _ in range(20))
    return {"message": "\n".join(lines) * 30}


def _foreign(rng: Random) -> Record:
    return {"利用者": rng.choice(_FOREIGN), "message": " ".join(rng.choices(_FOREIGN, k=20))}


def _sparse(rng: Random) -> Record:
    return {f"key_{n}": rng.getrandbits(16) for n in rng.sample(range(2000), 12)}


def _vpc_flow(rng: Random, number: int) -> str:
    ends = f"{private_address(rng.getrandbits(16))} 198.18.0.{rng.getrandbits(8)}"
    start = 1_769_817_600 + number // 100
    return (
        f"2 123456789010 eni-{rng.getrandbits(8):08x} {ends} {rng.getrandbits(16)} 443 6 "
        f"{rng.getrandbits(8)} {rng.getrandbits(16)} {start} {start + 60} ACCEPT OK"
    )


def _trail(rng: Random, number: int) -> str:
    records = [
        {
            "eventVersion": "1.09",
            "userIdentity": {"type": "IAMUser", "userName": f"user{rng.getrandbits(10)}"},
            "eventTime": f"{clock(number * 1_000_000)[:19]}Z",
            "eventSource": "s3.amazonaws.com",
            "eventName": rng.choice(["GetObject", "PutObject"]),
            "sourceIPAddress": private_address(rng.getrandbits(16)),
            "requestParameters": {"bucketName": "logs", "key": f"{rng.getrandbits(64):x}"},
        }
        for _ in range(10)
    ]
    return compact({"Records": records})


ORDINARY = _events("ordinary.json", 1_000_000, _ordinary)
VPC_FLOW = _input("vpc.log", 1_000_000, _vpc_flow)
TRAIL = _input("trail.json", 30_000, _trail)
SHAPES = {
    "500 fields": _events("wide.json", 10_000, _wide),
    "45 levels": _events("deep.json", 150_000, _deep),
    "20 kB strings": _events("long.json", 5_000, _long),
    "non-ASCII text": _events("foreign.json", 300_000, _foreign),
    "12 of 2,000 keys": _events("sparse.json", 200_000, _sparse),
}
