"""Jobs off the common path, and jobs on real logs. `--extra` adds them."""

from dataclasses import replace

from . import inputs
from .jobs import CSV_TO_JSON, DUCKDB_FILTER, JSON_FILTER, Job, filter_job
from .readers import (
    CLICKHOUSE_LINES,
    TENZIR_JSON,
    TENZIR_JSON_IN_ORDER,
    clickhouse_file,
    clickhouse_json,
    duckdb_eve,
    duckdb_json,
    duckdb_lines,
)


def _refiltered(name: str, title: str, source: inputs.Input, reader: str, layout: str) -> Job:
    """The filter job on another spelling of its input. `reader` is Tenzir's, `layout` DuckDB's."""
    job = replace(JSON_FILTER, name=name, title=title, input=source)
    job = replace(job, tenzir=(reader, job.weir))
    if layout == "newline_delimited":
        return job
    # ClickHouse has to find where each event ends, and to put it on one line.
    objects = clickhouse_file("JSONAsString", "event String")
    return replace(
        job,
        duckdb=[DUCKDB_FILTER.format(duckdb_eve(layout))],
        clickhouse=[
            f"SELECT replaceAll(event, '\\n', '') AS line FROM {objects} WHERE "
            "JSONExtractString(event, 'event_type') = 'alert' "
            "AND JSONExtractInt(event, 'dest_port') = 443"
        ],
    )


def _copy_job(name: str, title: str, source: inputs.Input) -> Job:
    """Checks that each line is JSON, and writes it."""
    return Job(
        name,
        title,
        source,
        weir="",
        tenzir=(TENZIR_JSON, ""),
        duckdb=[f"SELECT line FROM {duckdb_lines()}"],
        clickhouse=[f"SELECT line FROM {CLICKHOUSE_LINES} WHERE isValidJSON(line)"],
    )


_TO_CSV = "timestamp, event_type, src_ip, dest_port"

_SUMS = "summarize n = count(), bytes = sum(flow.bytes_toserver)"
_WINDOW = Job(
    "window",
    "Windows: count and sum by address, each minute",
    inputs.EVE,
    weir=f"by src_ip {{ window 1min {{ {_SUMS} }} }} | drop window_start, window_end",
    tenzir=(
        TENZIR_JSON_IN_ORDER,
        "window size=1min, on=time(timestamp), tolerance=10s "
        "{ summarize src_ip, n = count(), bytes = sum(flow?.bytes_toserver?) }",
    ),
    grouped=True,
)

EXTRA_JOBS = [
    _WINDOW,
    replace(
        _WINDOW,
        name="window-per-key",
        title="Windows: the same, with a copy of the block for each key",
        weir=_WINDOW.weir.replace("{ window", "{ where true | window"),
    ),
    _refiltered(
        "json-spaced",
        "Filter: JSON with spaces",
        inputs.EVE_SPACED,
        TENZIR_JSON,
        "newline_delimited",
    ),
    _refiltered(
        "json-indented",
        "Filter: indented JSON",
        inputs.EVE_INDENTED,
        "read_json raw=true",
        "unstructured",
    ),
    _refiltered(
        "json-array",
        "Filter: one top-level array",
        inputs.EVE_ARRAY,
        "read_json raw=true, arrays_of_objects=true",
        "array",
    ),
    _refiltered(
        "json-gzip",
        "Filter: gzip (MB/s of plain text)",
        inputs.EVE_GZIP,
        f"decompress_gzip | {TENZIR_JSON}",
        "newline_delimited",
    ),
    replace(
        JSON_FILTER,
        name="json-pipe",
        title="Filter: pipe on standard input",
        piped=True,
        duckdb=(),
        clickhouse=(),
    ),
    replace(
        filter_job("json-unique-keys", "Filter: keys never repeat", inputs.UNIQUE_KEYS, level=3),
        # Tenzir would make a column of every key.
        tenzir=None,
    ),
    replace(
        CSV_TO_JSON,
        name="csv-multiline",
        title="CSV with multi-line cells: to JSON",
        input=inputs.ACCESS_MULTILINE,
        # Tenzir ends a row at a line break, even inside quotes.
        tenzir=None,
    ),
    Job(
        "deduplicate",
        "Deduplicate a million keys",
        inputs.IDS,
        weir="deduplicate id",
        tenzir=(TENZIR_JSON_IN_ORDER, "deduplicate id"),
        duckdb=[
            "SELECT id, min(n) AS n, arg_min(bytes, n) AS bytes "
            f"FROM {duckdb_json(id='TEXT', n='BIGINT', bytes='INT')} GROUP BY id ORDER BY 2"
        ],
        clickhouse=[
            "SELECT id, min(e.n) AS n, argMin(e.bytes, e.n) AS bytes "
            f"FROM {clickhouse_json('id String, n UInt64, bytes UInt32')} AS e GROUP BY id"
        ],
        streaming=False,
    ),
    Job(
        "sort",
        "Sort whole events by a number",
        inputs.EVE,
        weir="sort flow_id",
        tenzir=(TENZIR_JSON, "sort flow_id"),
        duckdb=[f"SELECT line FROM {duckdb_lines()} ORDER BY (line ->> 'flow_id')::BIGINT"],
        clickhouse=[
            f"SELECT line FROM {CLICKHOUSE_LINES} ORDER BY JSONExtractInt(line, 'flow_id')"
        ],
        streaming=False,
    ),
    Job(
        "json-to-csv",
        "JSON: five fields to CSV",
        inputs.EVE,
        weir=f"select {_TO_CSV}, signature = alert.signature",
        # Tenzir writes quotes with backslashes, which other CSV readers take for data.
        tenzir=None,
        duckdb=[
            f"SELECT {_TO_CSV}, alert.signature AS signature FROM "
            + duckdb_json(
                timestamp="TEXT",
                event_type="TEXT",
                src_ip="TEXT",
                dest_port="INT",
                alert="STRUCT(signature TEXT)",
            )
        ],
        clickhouse=[
            f"SELECT {_TO_CSV}, alert.signature AS signature FROM "
            + clickhouse_json(
                "timestamp String, event_type String, src_ip String, dest_port UInt16, "
                "alert Tuple(signature Nullable(String))"
            )
        ],
        output="out.csv",
    ),
]

CORPUS_JOBS = [
    filter_job(
        "suricata-filter",
        "Real Suricata log: filter",
        inputs.CORPUS_SURICATA,
        event_type="http",
        dest_port=80,
    ),
    _copy_job("suricata-copy", "Real Suricata log: copy", inputs.CORPUS_SURICATA),
    filter_job(
        "zeek-filter", "Real Zeek JSON: filter", inputs.CORPUS_ZEEK, _path="dns", qtype_name="AAAA"
    ),
    _copy_job("zeek-copy", "Real Zeek JSON: copy", inputs.CORPUS_ZEEK),
]
