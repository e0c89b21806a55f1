"""What network sensors write: Zeek's conn.log, syslog, CEF, captures and Azure flow logs."""

import struct
from collections.abc import Iterator
from random import Random

from . import clock, compact, private_address

_EPOCH = 1_769_817_600
_PORTS = [443, 443, 443, 80, 53, 22]
_CONN = {
    "ts": "time",
    "uid": "string",
    "id.orig_h": "addr",
    "id.orig_p": "port",
    "id.resp_h": "addr",
    "id.resp_p": "port",
    "proto": "enum",
    "service": "string",
    "duration": "interval",
    "orig_bytes": "count",
    "resp_bytes": "count",
    "conn_state": "string",
    "local_orig": "bool",
    "local_resp": "bool",
    "missed_bytes": "count",
    "history": "string",
    "orig_pkts": "count",
    "orig_ip_bytes": "count",
    "resp_pkts": "count",
    "resp_ip_bytes": "count",
    "tunnel_parents": "set[string]",
}


def _flow(rng: Random) -> tuple[str, int, str, int]:
    remote = f"198.18.{rng.getrandbits(8)}.{rng.getrandbits(8)}"
    port = 32768 + rng.getrandbits(14)
    return private_address(rng.getrandbits(16)), port, remote, rng.choice(_PORTS)


def zeek_conn() -> Iterator[str]:
    rng, now = Random(11), float(_EPOCH)
    yield "#separator \\x09\n#set_separator\t,\n#empty_field\t(empty)\n#unset_field\t-\n"
    yield "#path\tconn\n#open\t2026-01-31-00-00-00\n"
    yield "\t".join(["#fields", *_CONN]) + "\n" + "\t".join(["#types", *_CONN.values()]) + "\n"
    while True:
        now += rng.random() / 100
        sent, received = rng.getrandbits(12), rng.getrandbits(18)
        sizes = f"{rng.random() * 30:.6f}\t{sent}\t{received}" if rng.random() < 0.8 else "-\t-\t-"
        ends = "\t".join(map(str, _flow(rng)))
        yield (
            f"{now:.6f}\tC{rng.getrandbits(68):017x}\t{ends}\ttcp\t"
            f"{rng.choice(['ssl', 'http', '-'])}\t{sizes}\t{rng.choice(['SF', 'S0', 'RSTO'])}\t"
            f"T\tF\t0\tShADadFf\t{sent // 90}\t{sent + 400}\t{received // 1400}\t{received + 900}\t"
            "(empty)\n"
        )


def syslog() -> Iterator[str]:
    rng, now = Random(12), 0
    while True:
        now += rng.getrandbits(12)
        source, port, _, _ = _flow(rng)
        data = rng.choice(["-", f'[origin@32473 ip="{source}" zone="inside"]'])
        yield (
            f"<{rng.choice([30, 38, 84, 86])}>1 {clock(now)}Z web-{rng.randrange(1000):03} "
            f"{rng.choice(['sshd', 'sudo', 'cron'])} {rng.getrandbits(15)} - {data} "
            f"Accepted publickey for user{rng.getrandbits(12)} from {source} port {port} ssh2\n"
        )


def cef() -> Iterator[str]:
    rng, now = Random(13), _EPOCH * 1000
    while True:
        now += rng.getrandbits(4)
        source, port, remote, remote_port = _flow(rng)
        yield (
            f"CEF:0|Example|Gateway|4.2|{100 + rng.getrandbits(6)}|"
            f"{rng.choice(['Connection allowed', 'Port scan detected'])}|{rng.randrange(11)}|"
            f"rt={now} src={source} spt={port} dst={remote} dpt={remote_port} proto=TCP "
            f"act={rng.choice(['allow', 'deny'])} suser=user{rng.getrandbits(12)} "
            f"in={rng.getrandbits(12)} out={rng.getrandbits(18)} "
            f"msg=Matched rule {rng.getrandbits(8)} on the outside interface\n"
        )


def capture() -> Iterator[bytes]:
    """TCP over Ethernet: half of the packets are bare acknowledgements."""
    rng = Random(14)
    payload = rng.randbytes(1460)
    yield struct.pack("<IHHIIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
    for number in range(1 << 62):
        size = rng.choice([0, 0, rng.randrange(1460), 1460])
        source, remote = 10 << 24 | rng.getrandbits(12), 0xC612 << 16 | rng.getrandbits(16)
        frame = bytes(range(12)) + struct.pack(
            ">HBxHIBBHIIHHIIHHI",
            *(0x0800, 0x45, 40 + size, 0, 64, 6, 0, source, remote),
            *(32768 + rng.getrandbits(14), rng.choice(_PORTS), number, 0, 0x5010, 512, 0),
        )
        seconds, micros = divmod(number * 20, 1_000_000)
        header = struct.pack("<IIII", _EPOCH + seconds, micros, 54 + size, 54 + size)
        yield header + frame + payload[:size]


def nsg_records() -> Iterator[str]:
    """The items of a version 2 flow log's `records`."""
    rng = Random(15)

    def flow_tuple(now: int) -> str:
        source, port, remote, remote_port = _flow(rng)
        state = rng.choice("BCE")
        counts = [str(rng.getrandbits(bits)) if state != "B" else "" for bits in (5, 12, 6, 16)]
        return f"{now},{source},{remote},{port},{remote_port},T,O,A,{state}," + ",".join(counts)

    for minute in range(1 << 62):
        rules = [
            {
                "rule": rule,
                "flows": [
                    {
                        "mac": "000D3A000001",
                        "flowTuples": [flow_tuple(_EPOCH + minute * 60) for _ in range(100)],
                    }
                ],
            }
            for rule in ["DefaultRule_AllowInternetOutBound", "UserRule_web"]
        ]
        yield compact(
            {
                "time": f"{clock(minute * 60_000_000)}Z",
                "category": "NetworkSecurityGroupFlowEvent",
                "resourceId": "/SUBSCRIPTIONS/0/RESOURCEGROUPS/WEB/PROVIDERS/NSG/EDGE",
                "properties": {"Version": 2, "flows": rules},
            }
        )
