"""A pipeline for each reader, writer, codec, operator, function and module runtime."""

from collections.abc import Iterator
from dataclasses import dataclass

from . import inputs, reader_inputs
from .common import PACKAGE
from .inputs import Input
from .width_inputs import ORDINARY, SHAPES, TRAIL, VPC_FLOW

_EXAMPLES = PACKAGE.parent.parent / "examples"


@dataclass(frozen=True)
class Route:
    """`$IN` is the input. `before` makes files named `made…` of it, which count as the input."""

    family: str
    name: str
    pipeline: str
    input: Input = ORDINARY
    before: str = ""


COPY = Route("Copy", "JSON", "from $IN | to out.json")

_OPERATORS = [
    'where src in 10.0.0.0/12 and state == "ok"',
    "where message =~ /slow.*retry/",
    'where "slow" in tags',
    "where time > 2026-01-31T00:10:00Z",
    'set user.label = f"{host}:{port}", ratio = load / 3',
    "select time, user.name, port",
    "drop agent, user.id",
    "rename source.ip = src",
    "summarize n = count(), load = mean(load) by host",
    "summarize n = count() by src, dst",
    "sort n",
    "sort host, time desc",
    "sort n desc | head 10",
    "tail 10",
    "top src",
    "rare site",
    "deduplicate src",
    "sample 10",
    "enumerate",
    "flatten",
    "flatten | unflatten",
    "unroll tags",
    "parse body kv",
    'parse message grok "Session of %{WORD:who} %{GREEDYDATA:rest}"',
    'if port == 22 { set kind = "ssh" } else { set kind = "other" }',
    "fork { where port == 22 | to out.ssh.json }",
    "measure",
    "by host { changed state }",
    "by src { changed state }",
    "by host { alert load > 50 --for 5s }",
    "by host { stable state --for 5s }",
    "by host { sustained load > 20 --for 5s }",
    "by host { throttle 1 --per 10s }",
    "by host { derivative n }",
    "by host { ewma load --weight 0.1 }",
    "by host { window 1min { summarize n = count() } }",
    "window 1min { summarize n = count() by host }",
    "window 5min --every 1min { summarize n = count() by host }",
    "window 1000 { sort n | head 3 }",
    "by host { window 5s --session { summarize n = count() } }",
    "latest host --every 1min",
    "expire host --ttl 10s",
    "try { set half = n / 2 } catch { discard }",
    f"enrich {_EXAMPLES}/detection/tables/networks.csv --key src --into network",
    f"sigma {_EXAMPLES}/detection/rules",
]

_AGGREGATES = """
count_if(port == 22); any(user.admin); all(user.admin); sum(load); mean(load); min(time); max(n);
stddev(load); variance(load); median(load); quantile(n, 0.99); count_distinct(src); distinct(port);
collect(port); first(url); last(url)
"""

_FUNCTIONS = f"""
lower(message); upper(message); capitalize(host); trim(message); trim_start(host, "web");
trim_end(message, "ms"); starts_with(url, "https"); ends_with(site, ".uk");
strip_prefix(host, "web-"); strip_suffix(site, ".uk"); join(tags, ","); pad_start(host, 12);
pad_end(host, 12); truncate(message, 20); repeat(host, 3); contains(message, "slow");
index_of(url, "?"); replace(message, "of", "for"); replace(message, /[0-9]+/, "N");
split(message, " "); matches(url, /cart.[0-9]+/); find_all(message, /[0-9]+/);
capture(message, /of (?<who>\\w+)/); capture_all(body, /(\\w+)=(\\w+)/); length(message);
byte_length(message); is_empty(tags); slice(url, 8, 20); reverse(site); type_of(load);
is_null(load); coalesce(null, host); string(load); number(port); int(load); float(n); bool(port);
time(time); duration("5min") * port; ip(src); parse_json(to_json(user)); to_json(this); abs(load);
sign(load); round(load, 1); floor(time, 1min); ceil(load); clamp(load, 10, 90); least(n, port);
greatest(n, port); sqrt(load); pow(load, 2); exp(load); log(port); log2(port); log10(port);
bit_and(n, 255); bit_or(n, 1); bit_xor(n, port); bit_not(n); shift_left(n, 2); shift_right(n, 2);
parse_int(string(n)); format_int(n, 16); format_number(n, 2); parse_bytes(f"{{port}} kB");
format_bytes(n); now(); parse_time(time, "%Y-%m-%dT%H:%M:%S%.fZ"); format_time(time, "%F %T");
from_epoch(n); to_epoch(time); to_seconds(5min * port); start_of(time, "week", "Europe/Paris");
year(time); month(time); day(time); hour(time, "Asia/Tokyo"); minute(time); second(time);
weekday(time); day_of_year(time); is_ip(src); is_ipv4(src); is_ipv6(src); is_private(src);
is_public(dst); is_loopback(src); is_link_local(src); is_multicast(src); subnet(src, 24);
mask(src, 24); network(subnet(src, 24)); prefix_length(subnet(src, 24)); ip_to_int(src);
int_to_ip(n); reverse_dns_name(src); map(tags, x => upper(x)); filter(tags, x => x != "slow");
find(tags, x => x == "slow"); reduce(tags, 0, (a, b) => a + length(b)); sort(tags);
sort_by(tags, x => length(x)); flatten([tags, tags]); append(tags, host); concat(tags, tags);
zip(tags, tags); range(port % 8); compact(tags); keys(this); values(user); entries(user);
from_entries(entries(user)); has(this, "user.id"); get(this, "user.id"); merge(user, {{h: host}});
pick(this, "host", "user.id"); omit(user, "id"); map_keys(user, x => upper(x));
map_values(user, x => string(x)); filter_fields(this, (a, b) => a < "n"); md5(url); sha1(url);
sha256(url); sha512(url); crc32(url); xxh3(url); hmac(url, "key"); uuid(); random();
encode_base64(url); decode_base64(token); encode_hex(url); decode_hex(encode_hex(host));
encode_url(url); decode_url(url); decode_utf16(f"{{host}}{{host}}"); parse_url(url);
parse_query(url); basename(url); dirname(url); extension(url); redact(this, /user[0-9]+/);
defang(url); refang(url); strip_ansi(message); entropy(site); facility_name(n % 24);
severity_name(n % 8); community_id(src, dst, "tcp", user.id, port); protocol_name(n % 100);
port_name(port); registered_domain(site); public_suffix(site); parse_user_agent(agent);
mac_vendor(pad_start(string(n), 12, "0"), "{_EXAMPLES}/detection/tables/vendors.csv");
crypto_pan(src, "{"0123456789abcdef" * 4}")
"""

_ON_EACH_SHAPE = [
    "to out.json",
    "where n > 8000000 | to out.json",
    "set m = n + 1 | drop host | to out.json",
    "flatten | to out.json",
    "sort n | to out.json",
    'set this = redact(this, "slow") | to out.json',
    "to out.csv",
    "to out write kv",
    "to out.parquet",
    "import",
]

_LOGS = {
    "lines": reader_inputs.LINES,
    "zeek-tsv": inputs.ZEEK,
    "kv": reader_inputs.KV,
    "syslog": inputs.SYSLOG,
    "cef": inputs.CEF,
    "leef": reader_inputs.LEEF,
    "zeek-json": reader_inputs.ZEEK_JSON,
    "suricata": reader_inputs.SURICATA,
    "cloudtrail": TRAIL,
    "azure-flow-logs": inputs.FLOW_LOG,
    "access": reader_inputs.ACCESS_LOG,
    "aws-vpc-flow": VPC_FLOW,
    "xml": reader_inputs.WINDOWS_XML,
    "yaml": reader_inputs.YAML,
    "pcap": inputs.CAPTURE,
}


def _calls(text: str) -> list[str]:
    return [call.strip() for call in text.split(";")]


def _formats() -> Iterator[Route]:
    for name, log in _LOGS.items():
        yield Route("Reader", name, f"from $IN read {name} | to out.json", log)
    for name in ["csv", "tsv", "ssv", "parquet"]:
        reading, writing = f"from made read {name} | to out.json", f"to made write {name}"
        yield Route("Reader", name, reading, before=f"from $IN | {writing}")
    for name in ["json --pretty", "csv", "tsv", "ssv", "lines", "table", "zeek-tsv", "kv"]:
        yield Route("Writer", name, f"from $IN | to out write {name}")
    yield Route("Writer", "parquet", "from $IN | to out.parquet")
    for name in ["syslog", "cef", "leef", "pcap"]:
        yield Route("Writer", name, f"from $IN read {name} | to out write {name}", _LOGS[name])
    for codec in ["gz", "zst", "lz4", "bz2", "xz", "br"]:
        log, made = reader_inputs.ZEEK_JSON, f"made.json.{codec}"
        writing = f"from $IN read json | to out.json.{codec}"
        yield Route("Codec", f"to .{codec}", writing, log)
        reading = f"from {made} read json | to out.json"
        yield Route("Codec", f"from .{codec}", reading, log, f"from $IN read json | to {made}")


def _mappings() -> Iterator[Route]:
    for schema, names in [
        ("ecs", ["suricata", "zeek-tsv", "syslog", "cef", "azure-flow-logs", "pcap"]),
        ("ocsf", ["suricata", "zeek-tsv", "azure-flow-logs"]),
    ]:
        for name in names:
            pipeline = f"from $IN read {name} | normalize {schema} | to out.json"
            yield Route("Operator", f"normalize {schema}, of {name}", pipeline, _LOGS[name])
    for stage, name in [("decapsulate", "pcap"), ("connections", "azure-flow-logs")]:
        yield Route("Operator", stage, f"from $IN read {name} | {stage} | to out.json", _LOGS[name])


def _places() -> Iterator[Route]:
    spread = "from $IN | to made/${user.id}.json"
    yield Route("Files", "from many small files", "from made/*.json | to out.json", before=spread)
    yield Route("Files", "to 1,024 files", "from $IN | to out/${host}.json")
    for sink in ["import", "publish t", "index host"]:
        yield Route("Store", sink, f"from $IN | {sink}")
    yield Route("Store", "export", "export | to out.json", before="from $IN | import")
    reading = "subscribe t --once | to out.json"
    yield Route("Store", "subscribe", reading, before="from $IN | publish t")
    for runtime in ["", "-python", "-go"]:
        module = f"module {_EXAMPLES}/modules/keep-if-greater-than{runtime} threshold=50"
        pipeline = f"from $IN | rename metric = load | {module} | to out.json"
        yield Route("Module", runtime[1:] or "javascript", pipeline)
    on_node = f"from $IN | module {PACKAGE.parent}/handlers/mark.js | to out.json"
    yield Route("Module", "node", on_node)


def routes() -> Iterator[Route]:
    yield from _formats()
    for stage in _OPERATORS:
        name = stage.replace(f"{_EXAMPLES}/detection/", "")
        yield Route("Operator", name, f"from $IN | {stage} | to out.json")
    yield from _mappings()
    for call in _calls(_AGGREGATES):
        yield Route("Aggregate", call, f"from $IN | summarize x = {call} by host | to out.json")
    for call in _calls(_FUNCTIONS):
        name = call if len(call) < 60 else call.partition("(")[0]
        yield Route("Function", name, f"from $IN | select x = {call} | to out.json")
    for title, shape in SHAPES.items():
        for stages in _ON_EACH_SHAPE:
            yield Route("Shape", f"{title}: {stages}", f"from $IN | {stages}", shape)
    yield from _places()
