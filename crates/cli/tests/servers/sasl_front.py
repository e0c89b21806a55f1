"""Stands before a Kafka broker, with TLS and SASL PLAIN.

Arguments: its port, the broker's, a user and a password.
"""

import asyncio
import ssl
import struct
import sys

SASL_HANDSHAKE, API_VERSIONS, SASL_AUTHENTICATE = 17, 18, 36
UNSUPPORTED_VERSION, AUTHENTICATION_FAILED = 35, 58
port, upstream, user, password = sys.argv[1:]


async def read_frame(reader):
    return await reader.readexactly(int.from_bytes(await reader.readexactly(4), "big"))


def frame(payload):
    return struct.pack(">i", len(payload)) + payload


def text(value):
    return struct.pack(">h", len(value)) + value


async def copy(reader, writer):
    while data := await reader.read(65536):
        writer.write(data)
        await writer.drain()
    writer.close()


async def relay(reader, writer):
    back, forth = await asyncio.open_connection("127.0.0.1", upstream)
    is_known = False
    while not is_known:
        request = await read_frame(reader)
        key, version = struct.unpack(">hh", request[:4])
        if key == API_VERSIONS and version > 0:
            answer = struct.pack(">hi", UNSUPPORTED_VERSION, 0)
        elif key == API_VERSIONS:
            forth.write(frame(request))
            listed = (await read_frame(back))[10:] + struct.pack(
                ">6h", SASL_HANDSHAKE, 0, 1, SASL_AUTHENTICATE, 0, 0
            )
            answer = struct.pack(">hi", 0, len(listed) // 6) + listed
        elif key == SASL_HANDSHAKE:
            answer = struct.pack(">hi", 0, 1) + text(b"PLAIN")
        else:
            assert key == SASL_AUTHENTICATE
            is_known = request.endswith(f"\0{user}\0{password}".encode())
            answer = (
                struct.pack(">h", 0 if is_known else AUTHENTICATION_FAILED)
                + text(b"no such login")
                + frame(b"")
            )
        writer.write(frame(request[4:8] + answer))
    await asyncio.gather(copy(reader, forth), copy(back, writer), return_exceptions=True)


async def main():
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("server.pem", "server.key")
    await (await asyncio.start_server(relay, "127.0.0.1", port, ssl=tls)).serve_forever()


asyncio.run(main())
