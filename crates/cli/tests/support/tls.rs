//! TLS for connectors that have both a sink and a source.

use super::binary::Folder;
use super::services::{Server, certificates, python};
use super::{numbered, sorted};

/// Passes TLS on to a port, with the files of [`certificates`] in its folder.
pub fn tls_front(upstream: u16) -> Option<Server> {
    let script = "import asyncio, ssl, sys
async def copy(reader, writer):
    while data := await reader.read(65536):
        writer.write(data)
        await writer.drain()
    writer.close()
async def relay(reader, writer):
    back, forth = await asyncio.open_connection('127.0.0.1', sys.argv[2])
    await asyncio.gather(copy(reader, forth), copy(back, writer), return_exceptions=True)
async def main():
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain('server.pem', 'server.key')
    await (await asyncio.start_server(relay, '127.0.0.1', sys.argv[1], ssl=tls)).serve_forever()
asyncio.run(main())";
    Some(Server::start(python(script)?, |command, port, folder| {
        certificates(folder);
        command.args([port.to_string(), upstream.to_string()]);
    }))
}

/// Sends events to a server and reads them back, but only if its certificate is trusted. Both ends are given TLS.
pub fn check_tls(server: &Server, sink: &str, source: &str) {
    let (folder, trust) = (Folder::new(), format!("--cacert {}", server.path("ca.pem").display()));
    folder.feed(&[sink], numbered(0..3)).ends(1, "TLS failed");
    folder.run(source).ends(1, "TLS failed");
    assert_eq!(folder.run(&format!("{source} {trust}")).ok(), "");
    folder.feed(&[&format!("{sink} {trust}")], numbered(0..3)).ok();
    assert_eq!(sorted(&folder.run(&format!("{source} {trust}")).ok()), numbered(0..3));
}
