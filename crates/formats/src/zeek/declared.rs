//! The columns of Zeek's standard logs whose types their values do not show.

/// A type, a log, and its columns of that type. `*` is any log.
const COLUMNS: &[(&str, &str, &[&str])] = &[
    ("port", "*", &["id.orig_p", "id.resp_p"]),
    ("port", "ftp", &["data_channel.resp_p"]),
    ("port", "known_certs", &["port_num"]),
    ("port", "known_services", &["port_num"]),
    ("port", "notice", &["p"]),
    ("port", "socks", &["request_p", "bound_p"]),
    ("port", "software", &["host_p"]),
    ("enum", "analyzer", &["proto"]),
    ("enum", "conn", &["proto"]),
    ("enum", "dns", &["proto"]),
    ("enum", "dpd", &["proto"]),
    ("enum", "intel", &["seen.indicator_type", "seen.where"]),
    ("enum", "known_services", &["port_proto"]),
    ("enum", "notice", &["proto", "note"]),
    ("enum", "reporter", &["level"]),
    ("enum", "smb_files", &["action"]),
    ("enum", "software", &["software_type"]),
    ("enum", "ssh", &["direction"]),
    ("enum", "syslog", &["proto"]),
    ("enum", "tunnel", &["tunnel_type", "action"]),
    ("set[addr]", "files", &["tx_hosts", "rx_hosts"]),
    ("set[enum]", "http", &["tags"]),
    ("set[enum]", "intel", &["matched"]),
    ("set[enum]", "notice", &["actions"]),
    ("set[string]", "conn", &["tunnel_parents"]),
    ("set[string]", "dhcp", &["uids"]),
    ("set[string]", "files", &["conn_uids", "analyzers"]),
    ("set[string]", "http", &["proxied"]),
    ("set[string]", "intel", &["sources"]),
    ("set[string]", "known_services", &["service"]),
    ("set[string]", "notice", &["email_dest"]),
    ("set[string]", "smtp", &["rcptto", "to", "cc"]),
];

pub fn declared(path: &[u8], column: &[u8]) -> Option<&'static str> {
    let has = |log: &str, columns: &[&str]| {
        (log == "*" || log.as_bytes() == path) && columns.iter().any(|name| name.as_bytes() == column)
    };
    COLUMNS.iter().find(|(_, log, columns)| has(log, columns)).map(|(kind, ..)| *kind)
}
