"""Writes a MaxMind database of IPv4 networks, with 32-bit records."""

import struct
from collections.abc import Mapping, Sequence
from ipaddress import IPv4Network


def _head(kind: int, size: int) -> bytes:
    """For sizes below 285."""
    extended = bytes([kind - 7]) if kind > 7 else b""
    more = bytes([size - 29]) if size >= 29 else b""
    return bytes([(0 if extended else kind) << 5 | min(size, 29)]) + extended + more


def _encode(value: object) -> bytes:
    """A tuple is a type's number and its bytes."""
    match value:
        case str():
            return _head(2, len(value.encode())) + value.encode()
        case float():
            return _head(3, 8) + struct.pack(">d", value)
        case int():
            return _head(6, 4) + value.to_bytes(4)
        case tuple((int() as kind, bytes() as raw)):
            return _head(kind, len(raw)) + raw
        case list():
            return _head(11, len(value)) + b"".join(map(_encode, value))
        case dict():
            pairs = (_encode(key) + _encode(member) for key, member in value.items())
            return _head(7, len(value)) + b"".join(pairs)
    raise TypeError(value)


def database(networks: Mapping[IPv4Network, int], records: Sequence[object]) -> bytes:
    """Each network has the number of its record. No two overlap."""
    data, offsets = bytearray(), []
    for record in records:
        offsets.append(len(data))
        data += _encode(record)
    # A child is 0 for nothing, a node's number, or the complement of a record's.
    nodes = [[0, 0]]
    for network, number in networks.items():
        *way, last = map(int, f"{int(network.network_address):032b}"[: network.prefixlen])
        node = nodes[0]
        for bit in way:
            if not node[bit]:
                node[bit] = len(nodes)
                nodes.append([0, 0])
            node = nodes[node[bit]]
        node[last] = ~number
    count = len(nodes)
    links = (
        count + 16 + offsets[~child] if child < 0 else child or count
        for node in nodes
        for child in node
    )
    metadata = {
        "binary_format_major_version": (5, b"\2"),
        "binary_format_minor_version": (5, b""),
        "build_epoch": (9, b"\1"),
        "database_type": "Bench-City",
        "description": {"en": "Made-up places"},
        "ip_version": (5, b"\4"),
        "languages": ["en"],
        "node_count": count,
        "record_size": (5, b"\x20"),
    }
    tree = b"".join(link.to_bytes(4) for link in links)
    return tree + bytes(16) + data + b"\xab\xcd\xefMaxMind.com" + _encode(metadata)
