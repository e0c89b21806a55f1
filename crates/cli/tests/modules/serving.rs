//! Modules in a node.

use crate::support::binary::Folder;
use crate::support::node::tell;
use crate::support::services::{free_port, is_bound};
use crate::support::wait_until;

/// Posts an event until the answer is 200 and the output has it with this mark.
#[track_caller]
pub fn post_until(folder: &Folder, port: u16, output: &str, mark: &str) {
    wait_until(|| {
        if is_bound("tcp", port) {
            let request = "POST / HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: 7\r\n\r\n{\"n\":1}";
            let sent = std::net::TcpStream::connect(("127.0.0.1", port)).and_then(|mut stream| {
                std::io::Write::write_all(&mut stream, request.as_bytes())?;
                std::io::read_to_string(stream)
            });
            return sent.is_ok_and(|answer| answer.starts_with("HTTP/1.1 200"))
                && folder.read(output).contains(mark);
        }
        false
    });
}

#[test]
fn a_saved_module_is_reloaded_and_a_broken_one_changes_nothing() {
    let (folder, port, other) = (Folder::new(), free_port(), free_port());
    let save = |value: &str| folder.write("s/modules/m/src/value.js", format!("module.exports = {value}"));
    save("'first'");
    folder.write("s/modules/m/module.yaml", "runtime: js");
    folder.write(
        "s/modules/m/src/index.js",
        "const v = require('./value'); exports.handler = (e) => (console.log('saw', v), { v })",
    );
    folder.write(
        "s/lib/count.py",
        "seen = []\ndef handler(event):\n seen.append(1)\n return {'seen': len(seen)}",
    );
    folder.pipeline("marks", &format!("from webhook {port} | module m | to marks.json"));
    folder.pipeline("counts", &format!("from tcp {other} --listen | module lib/count.py | to counts.json"));
    let node = folder.serve(&[]);
    post_until(&folder, port, "s/marks.json", "first");
    node.process.says(r#""message":"m: saw first""#);
    wait_until(|| is_bound("tcp", other));
    tell(other, "{}\n");
    folder.comes_to_hold("s/counts.json", r#"{"seen":1}"#);

    save("= =");
    node.process.says("value.js:1: SyntaxError");
    let before = folder.read("s/marks.json");
    post_until(&folder, port, "s/marks.json", &format!("{before}{{\"v\":\"first\"}}"));
    save("'second'");
    post_until(&folder, port, "s/marks.json", "second");
    // The other pipeline has gone on, until its own module is saved.
    tell(other, "{}\n");
    folder.comes_to_hold("s/counts.json", r#"{"seen":2}"#);
    folder.write("s/lib/count.py", "def handler(event):\n return {'seen': 'anew'}");
    node.process.says(r#""pipeline":"counts","message":"stopped""#);
    wait_until(|| is_bound("tcp", other));
    tell(other, "{}\n");
    folder.comes_to_hold("s/counts.json", "anew");
}
