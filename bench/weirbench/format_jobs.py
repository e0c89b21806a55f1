"""The jobs on security formats. Each tool shapes these its own way, so key fields are compared."""

from . import inputs
from .jobs import Job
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
        tenzir=("read_syslog", ""),
        compared=["facility", "severity", "hostname", "app_name", "process_id", "message"],
    ),
    Job(
        "cef",
        "CEF to JSON",
        inputs.CEF,
        weir="",
        tenzir=("read_cef", ""),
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
]
