"""Events in the style of Suricata's EVE log: six types, about 580 bytes each.

A fifth are alerts and half of those go to port 443, so the filter job keeps a tenth.
"""

from collections.abc import Callable, Iterator
from itertools import count
from random import Random

from . import clock, compact, private_address

Record = dict[str, object]

SOURCE_ADDRESSES = 100_000

_SITES = ["cdn", "mail", "login", "updates", "api", "static", "telemetry", "intranet"]
_AGENTS = [
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 Chrome/131.0 Safari/537.36",
    "Mozilla/5.0 (X11; Linux x86_64; rv:133.0) Gecko/20100101 Firefox/133.0",
    "curl/8.11.1",
    'inventory-agent/4.2 ("nightly" build)',
]
_SIGNATURES = [
    ("POLICY Outbound connection to a newly registered domain", "Potentially Bad Traffic"),
    ("SCAN Many connection attempts from one source", "Attempted Information Leak"),
    ('WEB Path traversal with "..\\" in a request', "Web Application Attack"),
    ("MALWARE Periodic beacon with a fixed length", "A Network Trojan was detected"),
    ("PHISHING Fake sign-in page (Passwort bestätigen)", "Social Engineering Attempted"),
]
_FILES = [
    "/downloads/setup.exe",
    "/assets/app.min.js",
    "/images/banner.png",
    "C:\\Users\\Public\\report.docx",
    "/docs/résumé.pdf",
    "/共有/議事録.xlsx",
]


def _domain(rng: Random) -> str:
    return f"{rng.choice(_SITES)}.site{rng.getrandbits(12)}.example"


def _server(rng: Random) -> str:
    return f"198.{18 + rng.getrandbits(1)}.{rng.getrandbits(8)}.{rng.getrandbits(8)}"


def _counters(rng: Random, now: int) -> Record:
    sent, received = 1 + rng.getrandbits(7), rng.getrandbits(9)
    return {
        "pkts_toserver": sent,
        "pkts_toclient": received,
        "bytes_toserver": sent * rng.randrange(60, 1500),
        "bytes_toclient": received * rng.randrange(60, 1500),
        "start": clock(now - rng.getrandbits(24)) + "+0000",
    }


def _alert(rng: Random, now: int) -> Record:
    signature, category = rng.choice(_SIGNATURES)
    alert: Record = {
        "action": rng.choice(["allowed", "allowed", "blocked"]),
        "gid": 1,
        "signature_id": 2_000_000 + rng.getrandbits(15),
        "rev": 1 + rng.getrandbits(3),
        "signature": signature,
        "category": category,
        "severity": 1 + rng.getrandbits(2),
        "score": rng.randrange(1000) / 10,
    }
    if rng.random() < 0.4:
        alert["metadata"] = {"tags": rng.sample(_SITES, rng.randrange(1, 4))}
    body: Record = {"alert": alert, "flow": _counters(rng, now)}
    if rng.random() < 0.25:
        body["payload_printable"] = f"GET / HTTP/1.1\r\nHost: {_domain(rng)}\r\n\r\n"
    return body


def _flow(rng: Random, now: int) -> Record:
    flow = _counters(rng, now) | {
        "end": clock(now) + "+0000",
        "age": rng.randrange(1, 300_000) / 1000,
        "state": rng.choice(["new", "established", "closed"]),
        "reason": rng.choice(["timeout", "shutdown"]),
        "alerted": rng.random() < 0.1,
    }
    body: Record = {"flow": flow}
    if rng.random() < 0.8:
        body["tcp"] = {"tcp_flags": f"{rng.getrandbits(5):02x}", "syn": True, "ack": True}
    return body


def _dns(rng: Random, _now: int) -> Record:
    name = _domain(rng)
    dns: Record = {"type": "query", "id": rng.getrandbits(16), "rrname": name, "rrtype": "A"}
    if rng.random() < 0.6:
        answers = [
            {"rrname": name, "rrtype": "A", "ttl": rng.getrandbits(12), "rdata": _server(rng)}
            for _ in range(rng.randrange(1, 4))
        ]
        dns |= {"type": "answer", "rcode": "NOERROR", "answers": answers}
    return {"dns": dns}


def _http(rng: Random, _now: int) -> Record:
    http: Record = {
        "hostname": _domain(rng),
        "url": f"/v2/items/{rng.getrandbits(20)}?session={rng.getrandbits(64):x}",
        "http_user_agent": rng.choice(_AGENTS),
        "http_content_type": rng.choice(["text/html", "application/json", "image/png"]),
        "http_method": rng.choice(["GET", "GET", "GET", "POST"]),
        "protocol": "HTTP/1.1",
        "status": rng.choice([200, 200, 200, 302, 404, 500]),
        "length": rng.getrandbits(17),
    }
    if rng.random() < 0.3:
        http["http_refer"] = f"https://{_domain(rng)}/"
    return {"tx_id": rng.getrandbits(3), "http": http}


def _tls(rng: Random, _now: int) -> Record:
    name = _domain(rng)
    tls: Record = {
        "subject": f"C=DE, L={rng.choice(['Berlin', 'Hamburg', 'München'])}, CN={name}",
        "issuerdn": "C=US, O=Example Trust, CN=Example Issuing CA 3",
        "fingerprint": rng.randbytes(20).hex(":"),
        "sni": name,
        "version": rng.choice(["TLS 1.2", "TLS 1.3"]),
    }
    if rng.random() < 0.7:
        tls["ja3"] = {"hash": rng.randbytes(16).hex()}
    return {"tls": tls}


def _fileinfo(rng: Random, _now: int) -> Record:
    return {
        "fileinfo": {
            "filename": rng.choice(_FILES),
            "sid": [2_000_000 + rng.getrandbits(15) for _ in range(rng.randrange(3))],
            "gaps": False,
            "state": "CLOSED",
            "sha256": rng.randbytes(32).hex(),
            "entropy": rng.randrange(80_000) / 10_000,
            "stored": rng.random() < 0.2,
            "size": rng.getrandbits(22),
        }
    }


# Event type, share in per cent, destination ports, body.
_TYPES: list[tuple[str, int, list[int], Callable[[Random, int], Record]]] = [
    ("alert", 20, [443, 443, 443, 80, 22, 445], _alert),
    ("flow", 30, [443, 443, 80, 22, 3389], _flow),
    ("dns", 18, [53], _dns),
    ("http", 14, [80, 8080], _http),
    ("tls", 12, [443, 443, 8443], _tls),
    ("fileinfo", 6, [80, 445], _fileinfo),
]


def lines() -> Iterator[str]:
    """Compact JSON lines. The first events use every source address once."""
    rng = Random(1)
    sources = [private_address(n) for n in rng.sample(range(1 << 24), SOURCE_ADDRESSES)]
    types = [entry for entry in _TYPES for _ in range(entry[1])]
    now = 0
    for index in count():
        now += 1 + rng.getrandbits(12)
        event_type, _, ports, body = rng.choice(types)
        event: Record = {
            "timestamp": clock(now) + "+0000",
            "flow_id": rng.getrandbits(51),
            "in_iface": "eth0",
            "event_type": event_type,
        }
        if rng.random() < 0.9:
            event["direction"] = rng.choice(["to_server", "to_client"])
        if rng.random() < 0.15:
            event["vlan"] = [rng.getrandbits(12)]
        event |= {
            "src_ip": sources[index] if index < len(sources) else rng.choice(sources),
            "src_port": rng.randrange(1024, 65536),
            "dest_ip": _server(rng),
            "dest_port": rng.choice(ports),
            "proto": "UDP" if event_type == "dns" else "TCP",
            "community_id": f"1:{rng.getrandbits(108):027x}=",
            "host": f"sensor-{rng.getrandbits(4):02}",
        }
        yield compact(event | body(rng, now)) + "\n"
