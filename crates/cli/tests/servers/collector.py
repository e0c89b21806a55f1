"""Stands in for Logstash's or Fluentd's input, and adds each event to `events.json`.

Arguments: `logstash` or `fluent`, the port, and perhaps a shared key.
"""

import hashlib
import json
import os
import socketserver
import sys
from pathlib import Path

import msgpack

protocol, port, *shared_key = sys.argv[1:]


def keep(name, lines):
    with Path(name).open("ab", buffering=0) as file:
        file.write(b"".join(lines))


def line_of(value):
    return json.dumps(value, separators=(",", ":")).encode() + b"\n"


class Logstash(socketserver.StreamRequestHandler):
    def handle(self):
        keep("events.json", [line for line in self.rfile if line.endswith(b"\n")])


class Fluent(socketserver.StreamRequestHandler):
    rbufsize = 0

    def greet(self, messages):
        nonce = os.urandom(16)
        self.wfile.write(msgpack.packb(["HELO", {"nonce": nonce, "auth": b"", "keepalive": True}]))
        _, host, salt, proof, *_ = next(messages)

        def digest(name):
            return hashlib.sha512(
                salt.encode() + name.encode() + nonce + shared_key[0].encode()
            ).hexdigest()

        is_known = proof == digest(host)
        self.wfile.write(
            msgpack.packb(
                ["PONG", is_known, "" if is_known else "key mismatch", "here", digest("here")]
            )
        )
        return is_known

    def handle(self):
        messages = msgpack.Unpacker(self.rfile)
        if shared_key and not self.greet(messages):
            return
        for tag, packed, options in messages:
            unpacker = msgpack.Unpacker()
            unpacker.feed(packed)
            entries = list(unpacker)
            assert len(entries) == options["size"]
            keep("events.json", [line_of(record) for _, record in entries])
            keep(
                "envelopes.json",
                [line_of([tag, time.code, time.data.hex()]) for time, _ in entries],
            )
            self.wfile.write(msgpack.packb({"ack": options["chunk"]}))


socketserver.ThreadingTCPServer.allow_reuse_address = True
socketserver.ThreadingTCPServer(
    ("127.0.0.1", int(port)), Fluent if protocol == "fluent" else Logstash
).serve_forever()
