"""The jobs that the speed targets bind. A new job is one more entry in `JOBS`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from . import inputs
from .readers import (
    CLICKHOUSE_ACCESS,
    CLICKHOUSE_LINES,
    DUCKDB_ACCESS,
    TENZIR_CSV,
    TENZIR_JSON,
    clickhouse_json,
    duckdb_eve,
    duckdb_json,
    duckdb_lines,
)


@dataclass(frozen=True)
class Job:
    name: str
    title: str
    input: inputs.Input
    # The operators between `from` and `to`.
    weir: str
    # The reader, and the operators after it.
    tenzir: tuple[str, str] | None = None
    # Queries that give the same result, of which the fastest counts.
    duckdb: Sequence[str] = ()
    clickhouse: Sequence[str] = ()
    output: str = "out.json"
    # The input comes through a pipe on standard input.
    piped: bool = False
    # The rows are aggregates: they come in any order, and their sums may be rounded differently.
    grouped: bool = False
    # If any, only these fields must agree.
    compared: Sequence[str] = ()
    # Memory should not grow when the input repeats.
    streaming: bool = True
    tenzir_target: float = 10
    sql_target: float = 2


def filter_job(name: str, title: str, source: inputs.Input, **wanted: str | int) -> Job:
    """Keeps the JSON lines whose fields have the `wanted` values."""
    # Python's quotes suit SQL; the pipeline languages want double ones.
    pipeline = " and ".join(f"{key} == {value!r}" for key, value in wanted.items())
    pipeline = "where " + pipeline.replace("'", '"')
    paths = [f"$.{key}" for key in wanted]
    texts = [str(value) for value in wanted.values()]
    types = ", ".join(
        f"{key} {'String' if isinstance(value, str) else 'Int64'}" for key, value in wanted.items()
    )
    each = " AND ".join(
        f"JSONExtract{'String' if isinstance(value, str) else 'Int'}(line, '{key}') = {value!r}"
        for key, value in wanted.items()
    )
    together = f"JSONExtract(line, 'Tuple({types})') = {tuple(wanted.values())}"
    return Job(
        name,
        title,
        source,
        weir=pipeline,
        tenzir=(TENZIR_JSON, pipeline.replace(" ==", "? ==")),
        duckdb=[f"SELECT line FROM {duckdb_lines()} WHERE (line ->> {paths}) = {texts}"],
        clickhouse=[
            f"SELECT line FROM {CLICKHOUSE_LINES} WHERE {condition}"
            for condition in [each, together]
        ],
    )


_filter = filter_job(
    "json-filter", "JSON: filter on two fields", inputs.EVE, event_type="alert", dest_port=443
)
DUCKDB_FILTER = "SELECT * FROM {} WHERE event_type = 'alert' AND dest_port = 443"
JSON_FILTER = replace(_filter, duckdb=[DUCKDB_FILTER.format(duckdb_eve()), *_filter.duckdb])

_PATCH = """'{"site":"berlin","community_id":null}'"""
_DUCKDB_FLOW = "STRUCT(bytes_toserver BIGINT)"
_CLICKHOUSE_FLOW = "flow Tuple(bytes_toserver Nullable(Int64))"

CSV_TO_JSON = Job(
    "csv-to-json",
    "CSV: to JSON",
    inputs.ACCESS,
    weir="",
    tenzir=(TENZIR_CSV, "status = int(status) | bytes = int(bytes) | duration = float(duration)"),
    duckdb=[f"SELECT * FROM {DUCKDB_ACCESS}"],
    clickhouse=[f"SELECT * FROM {CLICKHOUSE_ACCESS}"],
)

_CSV_SUM = (
    "SELECT host, count(*) AS n, sum(bytes) AS total, sum(duration) AS seconds FROM {} "
    "WHERE status >= 400 GROUP BY host"
)

JOBS = [
    JSON_FILTER,
    Job(
        "json-edit",
        "JSON: add a field, drop a field",
        inputs.EVE,
        weir='set site = "berlin" | drop community_id',
        tenzir=(TENZIR_JSON, 'site = "berlin" | drop community_id'),
        duckdb=[
            f"SELECT json_merge_patch(line, {_PATCH}) AS line FROM {duckdb_lines()}",
            f"SELECT * EXCLUDE (community_id), 'berlin' AS site FROM {duckdb_eve()}",
        ],
        clickhouse=[
            f"SELECT JSONMergePatch(original, {_PATCH}) AS line "
            "FROM file('$INPUT', LineAsString, 'original String')"
        ],
    ),
    Job(
        "json-select",
        "JSON: new event from four fields",
        inputs.EVE,
        weir="select timestamp, src_ip, dest_port, bytes = flow.bytes_toserver",
        tenzir=(TENZIR_JSON, "select timestamp, src_ip, dest_port, bytes = flow?.bytes_toserver?"),
        duckdb=[
            "SELECT timestamp, src_ip, dest_port, flow.bytes_toserver AS bytes FROM "
            + duckdb_json(timestamp="TEXT", src_ip="TEXT", dest_port="INT", flow=_DUCKDB_FLOW)
        ],
        clickhouse=[
            "SELECT timestamp, src_ip, dest_port, flow.bytes_toserver AS bytes FROM "
            + clickhouse_json(
                f"timestamp String, src_ip String, dest_port UInt16, {_CLICKHOUSE_FLOW}"
            ),
            "SELECT e.1 AS timestamp, e.2 AS src_ip, e.3 AS dest_port, (e.4).1 AS bytes "
            "FROM (SELECT JSONExtract(line, 'Tuple(timestamp String, src_ip String, "
            f"dest_port UInt16, {_CLICKHOUSE_FLOW})') AS e FROM {CLICKHOUSE_LINES})",
        ],
    ),
    Job(
        "json-sum",
        "JSON: count and sum by address",
        inputs.EVE,
        weir="summarize n = count(), bytes = sum(flow.bytes_toserver) by src_ip",
        tenzir=(TENZIR_JSON, "summarize src_ip, n = count(), bytes = sum(flow?.bytes_toserver?)"),
        duckdb=[
            "SELECT src_ip, count(*) AS n, sum(flow.bytes_toserver) AS bytes "
            f"FROM {duckdb_json(src_ip='TEXT', flow=_DUCKDB_FLOW)} GROUP BY src_ip"
        ],
        clickhouse=[
            "SELECT src_ip, count() AS n, sum(flow.bytes_toserver) AS bytes "
            f"FROM {clickhouse_json(f'src_ip String, {_CLICKHOUSE_FLOW}')} GROUP BY src_ip",
            "SELECT e.1 AS src_ip, count() AS n, sum((e.2).1) AS bytes "
            f"FROM (SELECT JSONExtract(line, 'Tuple(src_ip String, {_CLICKHOUSE_FLOW})') AS e "
            f"FROM {CLICKHOUSE_LINES}) GROUP BY src_ip",
        ],
        grouped=True,
    ),
    CSV_TO_JSON,
    Job(
        "csv-sum",
        "CSV: filter and sum by host",
        inputs.ACCESS,
        weir="where status >= 400 "
        "| summarize n = count(), total = sum(bytes), seconds = sum(duration) by host",
        tenzir=(
            TENZIR_CSV,
            "where int(status) >= 400 "
            "| summarize host, n = count(), total = sum(int(bytes)), "
            "seconds = sum(float(duration))",
        ),
        duckdb=[_CSV_SUM.format(DUCKDB_ACCESS)],
        clickhouse=[_CSV_SUM.format(CLICKHOUSE_ACCESS)],
        grouped=True,
    ),
]
