//! Which reader `from` picks for a file.

use crate::support::binary::Folder;

const EVE: &str = "{\"timestamp\":\"t\",\"flow_id\":1.0,\"event_type\":\"dns\"}\n";

#[test]
fn content_refines_a_name_but_never_contradicts_it() {
    let cases = [
        ("eve.json", EVE, "\"suricata.dns\""),
        ("eve.log", EVE, "\"suricata.dns\""),
        ("conn.log", "#separator \\x09\n#path\tconn\n#fields\tn\n1\n", "\"zeek.conn\""),
        ("auth.log", "Feb  3 04:05:06 db1 sshd[1]: up\n", "\"syslog.message\""),
        ("auth.csv", "Feb  3 04:05:06 db1 a: b\nFeb  3 04:05:06 db1 a: b\n", "null"),
        ("app.json", "{\"timestamp\":\"t\",\"event_type\":\"click\"}\n", "null"),
    ];
    let folder = Folder::new();
    for (name, text, schema) in cases {
        folder.write(name, text);
        assert_eq!(
            folder.run(&format!("from {name} | select k = #schema")).ok(),
            format!("{{\"k\":{schema}}}\n"),
            "{name}"
        );
    }
    folder.run("load eve.json | compress zstd | save packed.log.zst").ok();
    assert_eq!(folder.run("from packed.log.zst | where #schema == \"suricata.dns\"").ok(), EVE);
}

#[test]
fn a_late_line_of_another_format_is_reported() {
    let folder = Folder::new();
    folder.write("app.log", "a=1 b=2\n".repeat(100) + "out of memory\n");
    assert_eq!(folder.run("from app.log").ends(3, "key=value").lines().count(), 100);
}
