"""Stands in for a collector that cannot be had. It only counts events, as cheaply as Python can.

Usage: tally_server.py lines|forward|http PORT

The count is the length of the file `tally`.
"""

import asyncio
import importlib
import re
import sys
from pathlib import Path
from typing import Any

_ANSWER = b'HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\n{"code":0}'
_TALLY = Path("tally").open("ab", buffering=0)  # noqa: SIM115


async def lines(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while data := await reader.read(1 << 20):
        _TALLY.write(bytes(data.count(b"\n")))
    writer.close()


async def forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    msgpack = importlib.import_module("msgpack")
    messages = msgpack.Unpacker()
    while data := await reader.read(1 << 20):
        messages.feed(data)
        options: list[dict[str, Any]] = [
            message[2] if isinstance(message[1], bytes) else {} for message in messages
        ]
        _TALLY.write(bytes(sum(option.get("size", 1) for option in options)))
        writer.writelines(msgpack.packb({"ack": option["chunk"]}) for option in options if option)
    writer.close()


async def http(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while await reader.read(1):
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(re.findall(rb"(?i)content-length: (\d+)", head)[0]))
        _TALLY.write(bytes(max(1, body.count(b"\n"))))
        writer.write(_ANSWER)
    writer.close()


async def main(protocol: str, port: str) -> None:
    server = await asyncio.start_server(globals()[protocol], "127.0.0.1", port, limit=1 << 21)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
