//! Which rules are meant for an event, by their `logsource`.

use std::sync::LazyLock;

use rsigma_parser::LogSource;
use weir_api::{Arena, Event, Key, Path, Value};

static MARKS: LazyLock<[Key; 6]> =
    LazyLock::new(|| ["_path", "event_type", "flow_id", "System", "Channel", "EventID"].map(Key::new));
/// The field that marks each result of `normalize`, and where that has the schema.
static NORMALISED: LazyLock<[(Key, Path); 2]> = LazyLock::new(|| {
    [("ecs", ["event", "dataset"]), ("class_uid", ["metadata", "log_name"])]
        .map(|(mark, place)| (Key::new(mark), Path::new(&place)))
});

/// The categories of Sysmon's events, from number 1 on.
const SYSMON: &str = "process_creation file_change network_connection sysmon_status process_termination driver_load image_load \
    create_remote_thread raw_access_thread process_access file_event registry_event,registry_add,registry_delete \
    registry_event,registry_set registry_event,registry_rename create_stream_hash sysmon_status pipe_created pipe_created \
    wmi_event wmi_event wmi_event dns_query file_delete clipboard_capture process_tampering file_delete_detected \
    file_block_executable file_block_shredding file_executable_detected";

/// The event's schema, or what its fields say of that. A Windows event's is followed by its number and channel.
#[inline]
pub fn kind_of<'a>(event: &Event<'a>, arena: &'a Arena) -> &'a str {
    let ([path, kind, flow, system, channel, number], record) = (&*MARKS, event.record);
    let text = |value: Option<Value<'a>>| value?.open(arena).to_text(arena);
    let joined = |parts: &[&str]| {
        let mut all = weir_api::ArenaString::with_capacity_in(32, arena);
        parts.iter().for_each(|part| all.push_str(part));
        all.into_bump_str()
    };
    match event.schema {
        "" | "zeek" if let Some(path) = text(record.get(path)) => joined(&["zeek.", path]),
        "" if let Some(kind) = record.position(flow).and_then(|_| text(record.get(kind))) => {
            joined(&["suricata.", kind])
        }
        "" | "windows.event"
            if let header = record.get_record(system, arena).unwrap_or(record)
                && let Some(channel) = text(header.get(channel))
                && let Some(number) = text(header.get(number)) =>
        {
            joined(&["windows.", number, " ", channel])
        }
        "" if let Some((_, place)) = NORMALISED.iter().find(|(mark, _)| record.position(mark).is_some()) => {
            text(place.get(record, arena)).unwrap_or_default()
        }
        schema => schema,
    }
}

/// Whether every part that the rule names fits events of this kind. All rules are meant for those of no kind.
pub fn is_meant(source: &LogSource, kind: &str) -> bool {
    let (product, service) = kind.split_once('.').unwrap_or((kind, ""));
    let windows = service
        .split_once(' ')
        .map(|(number, channel)| (number.parse().unwrap_or(0), channel.to_lowercase()));
    let windows =
        windows.filter(|_| product == "windows").map(|(number, channel)| of_windows(number, &channel));
    // Lists, with commas. A star stands for any.
    let (products, services, categories) = match (product, service) {
        ("" | "xml", _) | ("weir", "alert" | "error") => return true,
        _ if let Some((service, categories)) = &windows => (product, &**service, *categories),
        ("zeek" | "suricata", "") | ("windows", "event") => (product, "*", "*"),
        ("zeek" | "suricata", "dns") => (product, service, "dns"),
        ("zeek" | "suricata", "http") => (product, service, "proxy,webserver"),
        ("zeek", "conn") | ("suricata", "flow" | "netflow") | ("flow", "connection") => {
            (product, service, "network_connection")
        }
        ("azure", "nsg_flow" | "vnet_flow") | ("aws", "vpc_flow") => {
            (product, service, "firewall,network_connection")
        }
        ("http", "access") => ("apache,nginx", "access,apache,nginx", "webserver"),
        ("syslog", _) => ("linux,cisco,huawei,juniper", "*", ""),
        ("cef" | "leef", _) => ("", "", "firewall,proxy,webserver,dns,antivirus"),
        ("weir", "packet") => ("", "", "dns,network_connection"),
        _ => (product, service, ""),
    };
    let fits = |(wanted, known): (&Option<String>, &str)| {
        wanted.as_ref().is_none_or(|wanted| {
            known.split(',').any(|known| known == "*" || known.eq_ignore_ascii_case(wanted))
        })
    };
    [(&source.product, products), (&source.service, services), (&source.category, categories)]
        .into_iter()
        .all(fits)
}

/// The service and the categories.
fn of_windows(number: usize, channel: &str) -> (String, &'static str) {
    let name = channel.trim_start_matches("microsoft-windows-").split('/').next().unwrap_or_default();
    let service = match name {
        "windows powershell" => "powershell-classic",
        "windows defender" => "windefend",
        "windows firewall with advanced security" => "firewall-as",
        "wmi-activity" => "wmi",
        "codeintegrity" => "codeintegrity-operational",
        other => other,
    };
    let categories = match (service, number) {
        ("sysmon", 1..) => SYSMON.split(' ').nth(number - 1).unwrap_or("sysmon_error"),
        ("security", 4688) => "process_creation",
        ("powershell", 4103) => "ps_module",
        ("powershell", 4104) => "ps_script",
        ("powershell-classic", 400) => "ps_classic_start",
        ("powershell-classic", 600) => "ps_classic_provider_start",
        ("powershell-classic", 800) => "ps_classic_script",
        _ => "",
    };
    (service.replace(' ', "-"), categories)
}
