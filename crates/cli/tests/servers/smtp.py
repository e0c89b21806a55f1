"""aiosmtpd, which adds each mail to `mails.json`. Its arguments are a mode, port and password."""

import asyncio
import email
import email.policy
import json
import ssl
import sys
from pathlib import Path

from aiosmtpd.smtp import SMTP, AuthResult

MODE, PORT, PASSWORD = sys.argv[1:]
TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
TLS.load_cert_chain("server.pem", "server.key")


class Keeper:
    async def handle_DATA(self, _server, _session, envelope):  # noqa: N802
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        if mail["Subject"] == "spam":
            return "554 not wanted"
        kept = {"to": envelope.rcpt_tos, "headers": dict(mail), "body": mail.get_content()}
        with Path("mails.json").open("a") as mails:
            print(json.dumps(kept), file=mails)
        return "250 OK"


def check(_server, _session, _envelope, _mechanism, login):
    return AuthResult(success=login.password == PASSWORD.encode(), handled=False)


def session():
    guarded = {"tls_context": TLS, "auth_required": True, "authenticator": check}
    return SMTP(Keeper(), hostname="localhost", **(guarded if MODE == "starttls" else {}))


async def main():
    tls = TLS if MODE == "smtps" else None
    server = await asyncio.get_running_loop().create_server(session, "127.0.0.1", PORT, ssl=tls)
    await server.serve_forever()


asyncio.run(main())
