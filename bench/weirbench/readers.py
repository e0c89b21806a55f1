"""How each peer reads each kind of input, schemas included. `$INPUT` stands for the file."""

TENZIR_JSON = "unordered { read_ndjson raw=true, _jobs=2 }"
TENZIR_JSON_IN_ORDER = "read_ndjson raw=true"
TENZIR_CSV = r'read_csv raw=true, list_separator="", quotes="\""'

_EVE_COLUMNS = {
    "timestamp": "TEXT",
    "flow_id": "BIGINT",
    "in_iface": "TEXT",
    "event_type": "TEXT",
    "direction": "TEXT",
    "vlan": "INT[]",
    "src_ip": "TEXT",
    "src_port": "INT",
    "dest_ip": "TEXT",
    "dest_port": "INT",
    "proto": "TEXT",
    "community_id": "TEXT",
    "host": "TEXT",
    "tx_id": "INT",
    "payload_printable": "TEXT",
    **dict.fromkeys(["alert", "flow", "tcp", "dns", "http", "tls", "fileinfo"], "JSON"),
}

# Name, DuckDB's type, ClickHouse's type.
_ACCESS_COLUMNS = [
    ("time", "TEXT", "String"),
    ("host", "TEXT", "String"),
    ("client", "TEXT", "String"),
    ("user", "TEXT", "Nullable(String)"),
    ("method", "TEXT", "String"),
    ("path", "TEXT", "String"),
    ("status", "INT", "UInt16"),
    ("bytes", "BIGINT", "UInt32"),
    ("duration", "DOUBLE", "Nullable(Float64)"),
    ("agent", "TEXT", "String"),
    ("note", "TEXT", "Nullable(String)"),
]


def duckdb_json(layout: str = "newline_delimited", /, **columns: str) -> str:
    return f"read_json('$INPUT', format = '{layout}', columns = {columns})"


def duckdb_eve(layout: str = "newline_delimited") -> str:
    """Every field of the generated events. Nested objects stay JSON, so they gain no nulls."""
    return duckdb_json(layout, **_EVE_COLUMNS)


def duckdb_lines(layout: str = "newline_delimited") -> str:
    """Each event as text, in the column `line`."""
    return f"read_json_objects('$INPUT', format = '{layout}') AS events(line)"


def clickhouse_file(form: str, columns: str) -> str:
    return f"file('$INPUT', {form}, '{columns}')"


def clickhouse_json(columns: str) -> str:
    return clickhouse_file("JSONEachRow", columns)


CLICKHOUSE_LINES = clickhouse_file("LineAsString", "line String")

DUCKDB_ACCESS = (
    "read_csv('$INPUT', header = true, auto_detect = false, quote = '\"', escape = '\"', "
    f"columns = {dict(column[:2] for column in _ACCESS_COLUMNS)})"
)
CLICKHOUSE_ACCESS = clickhouse_file(
    "CSVWithNames", ", ".join(f"{name} {kind}" for name, _, kind in _ACCESS_COLUMNS)
)
