"""An input for each of the other readers. They are small, as some of Tenzir's readers are slow."""

import hashlib
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from random import Random

from .generators import clock, compact, eve, private_address
from .inputs import Input

_DIGEST = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()
_AGENTS = [
    "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0",
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 Chrome/138.0 Safari/537.36",
    "curl/8.14.1",
]


def _input(name: str, count: int, record: Callable[[Random, int], str]) -> Input:
    """`count` records, each made from a seeded generator and its time in microseconds."""

    def make(scale: float) -> Iterator[bytes]:
        rng = Random(name)
        return (record(rng, number * 1370).encode() for number in range(int(count * scale) or 1))

    return Input(name, make, origin=_DIGEST)


def _session(rng: Random) -> dict[str, object]:
    return {
        "src": private_address(rng.getrandbits(16)),
        "srcPort": 32768 + rng.getrandbits(14),
        "dst": f"198.18.{rng.getrandbits(8)}.{rng.getrandbits(8)}",
        "dstPort": rng.choice([443, 443, 80, 53, 22]),
        "action": rng.choice(["allow", "deny"]),
        "usrName": f"user{rng.getrandbits(12)}",
        "srcBytes": rng.getrandbits(12),
        "dstBytes": rng.getrandbits(18),
    }


def _zeek_json(rng: Random, now: int) -> str:
    session = _session(rng)
    event = {
        "_path": "conn",
        "ts": f"{clock(now)}Z",
        "uid": f"C{rng.getrandbits(68):017x}",
        "id.orig_h": session["src"],
        "id.orig_p": session["srcPort"],
        "id.resp_h": session["dst"],
        "id.resp_p": session["dstPort"],
        "proto": "tcp",
        **({"service": "ssl"} if rng.random() < 0.6 else {}),
        "duration": round(rng.random() * 30, 6),
        "orig_bytes": session["srcBytes"],
        "resp_bytes": session["dstBytes"],
        "conn_state": rng.choice(["SF", "S0", "RSTO"]),
        "history": "ShADadFf",
    }
    return compact(event) + "\n"


def _leef(rng: Random, now: int) -> str:
    fields = {"devTime": f"{clock(now)}Z", **_session(rng), "msg": "Matched on the outside"}
    pairs = "\t".join(f"{key}={value}" for key, value in fields.items())
    return f"LEEF:1.0|Example|Gateway|4.2|{100 + rng.getrandbits(6)}|{pairs}\n"


def _kv(rng: Random, now: int) -> str:
    pairs = " ".join(f"{key}={value}" for key, value in _session(rng).items())
    return f'time={clock(now)}Z {pairs} msg="Matched rule {rng.getrandbits(8)} on the outside"\n'


def _access(rng: Random, now: int) -> str:
    return (
        f"{private_address(rng.getrandbits(16))} - {rng.choice(['-', 'ann'])} "
        f'[31/Jan/2026:{clock(now)[11:19]} +0000] "{rng.choice(["GET", "GET", "POST"])} '
        f'/shop/item/{rng.getrandbits(16)}?page={rng.getrandbits(4)} HTTP/1.1" '
        f"{rng.choice([200, 200, 304, 404])} {rng.getrandbits(16)} "
        f'"https://shop.example/list/{rng.getrandbits(8)}" "{rng.choice(_AGENTS)}"\n'
    )


def _windows_event(rng: Random, now: int) -> str:
    data = "".join(f"<Data Name='{key}'>{value}</Data>" for key, value in _session(rng).items())
    return (
        "<Event xmlns='http://schemas.microsoft.com/win/2004/08/events/event'><System>"
        f"<Provider Name='Microsoft-Windows-Security-Auditing'/><EventID>{rng.choice([5156, 5157])}"
        f"</EventID><Level>0</Level><TimeCreated SystemTime='{clock(now)}Z'/>"
        f"<EventRecordID>{now}</EventRecordID><Execution ProcessID='4' ThreadID='{now % 997}'/>"
        f"<Channel>Security</Channel><Computer>web-{rng.randrange(1000):03}.example</Computer>"
        f"</System><EventData>{data}</EventData></Event>\n"
    )


def _yaml(rng: Random, now: int) -> str:
    session = "".join(f"  {key}: {value}\n" for key, value in _session(rng).items())
    return (
        f'---\ntime: "{clock(now)}Z"\nsession:\n{session}'
        f"tags:\n  - outside\n  - {rng.choice(['web', 'mail'])}\n"
        f"msg: Matched rule {rng.getrandbits(8)} on the outside\n"
    )


def _suricata(scale: float) -> Iterator[bytes]:
    return map(str.encode, islice(eve.lines(), int(100_000 * scale) or 1))


SURICATA = Input("suricata.log", _suricata, origin=_DIGEST)
ZEEK_JSON = _input("zeek-json.log", 200_000, _zeek_json)
LEEF = _input("events.leef", 250_000, _leef)
KV = _input("events.logfmt", 250_000, _kv)
ACCESS_LOG = _input("access.log", 200_000, _access)
LINES = _input("lines.log", 800_000, _access)
WINDOWS_XML = _input("windows.xml", 60_000, _windows_event)
YAML = _input("events.yaml", 100_000, _yaml)
