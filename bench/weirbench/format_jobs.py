"""The jobs on security formats. Each tool shapes these its own way, so key fields are compared."""

from . import inputs, reader_inputs
from .jobs import Job
from .parquet_input import PARQUET
from .readers import duckdb_json

_RECORDS = (
    'STRUCT(time TEXT, category TEXT, resourceId TEXT, properties STRUCT("Version" INT, '
    "flows STRUCT(rule TEXT, flows STRUCT(mac TEXT, flowTuples TEXT[])[])[]))[]"
)
_DOCUMENT = duckdb_json("auto", records=_RECORDS)[:-1] + ", maximum_object_size = 1000000000)"
_TUPLES = f"""SELECT to_timestamp(t[1]::BIGINT) AS time, t[2] AS src_ip, t[3] AS dst_ip,
t[4]::INT AS src_port, t[5]::INT AS dst_port, if(t[6] = 'T', 6, 17) AS protocol,
if(t[7] = 'I', 'inbound', 'outbound') AS direction, if(t[8] = 'A', 'allowed', 'denied') AS action,
CASE t[9] WHEN 'B' THEN 'begin' WHEN 'C' THEN 'continue' ELSE 'end' END AS state,
try_cast(t[10] AS BIGINT) AS src_packets, try_cast(t[11] AS BIGINT) AS src_bytes,
try_cast(t[12] AS BIGINT) AS dst_packets, try_cast(t[13] AS BIGINT) AS dst_bytes,
rule, mac, record_time, category, resourceId, "Version"
FROM (SELECT * EXCLUDE (f), f.mac AS mac, string_split(unnest(f.flowTuples), ',') AS t
FROM (SELECT * EXCLUDE (g), g.rule AS rule, unnest(g.flows) AS f
FROM (SELECT r.time AS record_time, r.category AS category, r.resourceId AS resourceId,
r.properties."Version" AS "Version", unnest(r.properties.flows) AS g
FROM (SELECT unnest(records) AS r FROM {_DOCUMENT}))))"""

# No guessing of types, and one schema for all events, which only Tenzir's older engine heeds.
_FASTEST = "raw=true, merge=true"
_GROK = (
    r"%{IPORHOST:client} %{NOTSPACE:ident} %{NOTSPACE:auth} \[%{HTTPDATE:time}\] "
    '"%{WORD:verb} %{NOTSPACE:request} HTTP/%{NUMBER:version}" %{INT:status} %{INT:bytes} '
    "%{QS:referrer} %{QS:agent}"
)

FORMAT_JOBS = [
    Job(
        "zeek",
        "Zeek conn.log to JSON",
        inputs.ZEEK,
        weir="",
        tenzir=("read_zeek_tsv", ""),
        compared=["uid", "id.orig_h", "id.resp_p", "service", "resp_bytes", "local_orig"],
    ),
    Job(
        "syslog",
        "RFC 5424 syslog to JSON",
        inputs.SYSLOG,
        weir="",
        tenzir=(f"read_syslog {_FASTEST}", ""),
        compared=["facility", "severity", "hostname", "app_name", "process_id", "message"],
    ),
    Job(
        "cef",
        "CEF to JSON",
        inputs.CEF,
        weir="",
        tenzir=(f"read_cef {_FASTEST}", ""),
        compared=["signature_id", "name", "extension.src", "extension.dpt", "extension.msg"],
    ),
    Job(
        "pcap",
        "pcap: decapsulate, count by source",
        inputs.CAPTURE,
        weir="decapsulate | summarize n = count() by ip.src",
        tenzir=("read_pcap", "this = decapsulate(this) | summarize ip.src, n = count()"),
        grouped=True,
    ),
    Job(
        "flow-log",
        "NSG flow log to JSON",
        inputs.FLOW_LOG,
        weir="",
        duckdb=[_TUPLES],
        compared=["src_ip", "dst_port", "state", "dst_bytes", "rule", "resourceId"],
        sql_target=10,
    ),
    Job(
        "suricata",
        "Suricata EVE to JSON",
        reader_inputs.SURICATA,
        weir="read suricata",
        tenzir=("read_suricata raw=true", ""),
        compared=["flow_id", "event_type", "src_ip", "dest_port", "alert.signature"],
    ),
    Job(
        "zeek-json",
        "Zeek JSON to JSON",
        reader_inputs.ZEEK_JSON,
        weir="read zeek-json",
        tenzir=("read_zeek_json raw=true", ""),
        compared=["uid", "service", "resp_bytes", "conn_state"],
    ),
    Job(
        "leef",
        "LEEF to JSON",
        reader_inputs.LEEF,
        weir="read leef",
        tenzir=(f"read_leef {_FASTEST}", ""),
        compared=["event_class_id", "attributes.src", "attributes.dstPort", "attributes.msg"],
    ),
    Job(
        "kv",
        "Key-value pairs to JSON",
        reader_inputs.KV,
        weir="read kv",
        tenzir=(f"read_kv {_FASTEST}", ""),
        compared=["time", "src", "dstPort", "usrName", "msg"],
    ),
    Job(
        "grok",
        "Access log by grok to JSON",
        reader_inputs.ACCESS_LOG,
        weir='read grok "' + _GROK.replace('"', r"\"") + '"',
        tenzir=(f'read_grok r#"{_GROK}"#, {_FASTEST}', ""),
        compared=["client", "time", "verb", "request", "status", "bytes", "agent"],
    ),
    Job(
        "xml",
        "Windows event XML to JSON",
        reader_inputs.WINDOWS_XML,
        weir="read xml",
        # Tenzir has no reader of XML, only functions that parse a string.
        tenzir=("read_lines", "this = line.parse_winlog()"),
        compared=["System.EventID", "System.Computer", "EventData.src", "EventData.dstBytes"],
    ),
    Job(
        "yaml",
        "YAML to JSON",
        reader_inputs.YAML,
        weir="read yaml",
        tenzir=(f"read_yaml {_FASTEST}", ""),
        compared=["time", "session.src", "session.dstPort", "tags", "msg"],
    ),
    Job(
        "lines",
        "Lines to JSON",
        reader_inputs.LINES,
        weir="read lines",
        tenzir=("unordered { read_lines _jobs=2 }", ""),
    ),
    Job(
        "parquet",
        "Parquet to JSON",
        PARQUET,
        weir="",
        tenzir=("read_parquet", ""),
        duckdb=["SELECT * FROM '$INPUT'"],
        compared=["flow_id", "src_ip", "dest_port", "event_type"],
    ),
]
