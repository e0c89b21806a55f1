//! The names of syslog's numbers.

use weir_api::{FunctionDef, Stop, Value, function};

pub static ALL: &[&FunctionDef] = &[&FACILITY_NAME, &SEVERITY_NAME];

/// Names a syslog facility from 0 (`kern`) to 23 (`local7`).
#[function(example("facility_name(10)", r#""authpriv""#))]
fn facility_name(facility: usize) -> Result<&'static str, Stop> {
    const NAMES: [&str; 24] = [
        "kern", "user", "mail", "daemon", "auth", "syslog", "lpr", "news", "uucp", "cron", "authpriv", "ftp",
        "ntp", "audit", "alert", "clock", "local0", "local1", "local2", "local3", "local4", "local5",
        "local6", "local7",
    ];
    NAMES.get(facility).copied().ok_or_else(|| Stop::not("a syslog facility", Value::from(facility as u64)))
}

/// Names a syslog severity: `emerg`, `alert`, `crit`, `err`, `warning`, `notice`, `info` or `debug`, from 0 to 7.
#[function(example("severity_name(3)", r#""err""#))]
fn severity_name(severity: usize) -> Result<&'static str, Stop> {
    const NAMES: [&str; 8] = ["emerg", "alert", "crit", "err", "warning", "notice", "info", "debug"];
    NAMES.get(severity).copied().ok_or_else(|| Stop::not("a syslog severity", Value::from(severity as u64)))
}
