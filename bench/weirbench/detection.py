"""Sigma rules beside Tenzir's, and what a lookup costs a pipeline."""

import json
import random
import string
from collections import Counter
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from . import report
from .common import MB, BenchError, count_lines, progress
from .generators import mmdb
from .inputs import EVE
from .install import install_peers
from .process import Timing, timed
from .race import Settings
from .readers import TENZIR_JSON

_RULES = 1000
_INDICATORS = 5_000_000
_PLACES = 50_000
# Tenzir gets only this share of the events.
_TENZIR_SHARE = 0.05
_LANGUAGES = ["de", "en", "es", "fr", "ja", "pt-BR", "ru", "zh-CN"]


def measure(binary: Path, with_peer: bool, settings: Settings) -> None:
    report.conditions(settings, [])
    with TemporaryDirectory(prefix="bench-", dir=settings.work) as name:
        source = EVE.place(settings.scale, Path(name))
        _sigma(binary, source, with_peer, settings.runs)
        _lookups(binary, source, settings)


def _best(command: Sequence[str | Path], folder: Path, runs: int) -> Timing:
    progress(str(command[-1]))
    timings = []
    for _ in range(runs):
        (folder / "out.json").unlink(missing_ok=True)
        timings.append(timed(command, folder))
    return min(timings)


def _word(rng: random.Random) -> str:
    return "".join(rng.choices(string.ascii_lowercase, k=rng.randint(5, 12)))


def _detection(number: int, rng: random.Random) -> dict[str, object]:
    """A fifth have a regular expression. All apply to every event."""
    words, site = [_word(rng) for _ in range(4)], f"site{number}.example"
    selection = [
        {"dns.rrname|endswith": [f".{site}", *(f".{word}.example" for word in words)]},
        {"http.url|contains": [f"/{word}" for word in words], "http.http_method": ["GET", "POST"]},
        {"http.http_user_agent|contains|all": words[:2]},
        {"tls.sni|re": rf"^[a-z]{{3,8}}\.(site{number}|{words[0]})\.example$"},
        {"event_type": "alert", "alert.signature|contains": f"{words[0]} {words[1]}"},
        {"dest_port": [1024 + number, 40_000 + number], "proto": "TCP"},
        {"http.hostname": [f"www.{site}", f"{words[0]}.example"]},
        {"dest_ip|startswith": f"198.18.{number // 10}.{number % 100 + 100}"},
        {"http.url|re": rf"/{words[0]}/[0-9]+\.(php|asp)"},
        {"dns.rrname|contains": words, "dns.rrtype": "TXT"},
    ][number % 10]
    return {
        "it": selection,
        "known": {"src_ip|startswith": "10.1"},
        "condition": "it and not known",
    }


def _titles(output: Path, key: str) -> Counter[str]:
    return Counter(json.loads(line)[key] for line in output.read_text().splitlines())


def _sigma(binary: Path, source: Path, with_peer: bool, runs: int) -> None:
    folder, rng, events = source.parent, random.Random(11), count_lines(source)
    (folder / "rules").mkdir()
    for number in range(_RULES):
        rule = {
            "title": f"rule {number}",
            "logsource": {"product": "suricata"},
            "detection": _detection(number, rng),
        }
        (folder / f"rules/{number}.yml").write_text(json.dumps(rule))

    def weir(file: str, rules: str) -> float:
        pipeline = f"from {file} read json | sigma {rules} | select rule = rule.title | to out.json"
        return _best([binary, pipeline], folder, runs).seconds

    one, many = weir(source.name, "rules/0.yml"), weir(source.name, "rules")
    rows = [
        ["One rule", f"{events:,}", f"{one:.2f}", ""],
        [f"{_RULES:,} rules", f"{events:,}", f"{many:.2f}", f"{many / one:.1f} times one rule's"],
    ]
    if with_peer:
        share = round(events * _TENZIR_SHARE)
        with source.open("rb") as lines:
            (folder / "part.json").write_bytes(b"".join(islice(lines, share)))
        ours, found = weir("part.json", "rules"), _titles(folder / "out.json", "rule")
        pipeline = (
            f'from_file "part.json" {{ {TENZIR_JSON} }} | sigma path="rules", format="plain"'
            ' | select rule=rule.title | to_file "out.json" { write_ndjson }'
        )
        tenzir: list[str | Path] = [install_peers().tenzir, "--bare-mode", "--parallelism=max"]
        theirs = _best([*tenzir, pipeline], folder, 1).seconds
        if _titles(folder / "out.json", "rule") != found:
            raise BenchError("Tenzir and weir have other matches")
        against = f"{report.ratio(theirs, ours, 10)} Tenzir's {theirs:.2f} s"
        rows.append([f"The same, {found.total()} matches", f"{share:,}", f"{ours:.2f}", against])
    report.table("Sigma, with loading the rules", ["Job", "Events", "Seconds", "Ratio"], rows)


def _place(number: int, rng: random.Random) -> dict[str, object]:
    """As large as a record of GeoLite2 City."""

    def named(**more: object) -> dict[str, object]:
        names = dict.fromkeys(_LANGUAGES, _word(rng).title())
        return {"geoname_id": number, **more, "names": names}

    code = _word(rng)[:2].upper()
    return {
        "city": named(),
        "continent": named(code="EU"),
        "country": named(iso_code=code),
        "location": {"latitude": rng.randrange(9000) / 100, "time_zone": "Europe/Paris"},
        "registered_country": named(iso_code=code),
        "subdivisions": [named(iso_code="X")],
    }


def _lookups(binary: Path, source: Path, settings: Settings) -> None:
    folder, rng = source.parent, random.Random(12)
    networks = {net: rng.randrange(_PLACES) for net in IPv4Network("10.0.0.0/8").subnets(16)}
    places = [_place(number, rng) for number in range(_PLACES)]
    (folder / "city.mmdb").write_bytes(mmdb.database(networks, places))
    count = round(_INDICATORS * settings.scale)
    with (folder / "iocs.csv").open("w") as table:
        table.write("address,threat,score\n")
        for number in rng.sample(range(10 << 24, 12 << 24), count):
            table.write(f"{IPv4Address(number)},botnet,{number % 100}\n")
    with source.open("rb") as lines:
        (folder / "one.json").write_bytes(next(lines))

    def run(file: str, stage: str) -> Timing:
        pipeline = f"from {file} read json {stage} | to out.json"
        return _best([binary, pipeline], folder, settings.runs)

    plain, empty = run(source.name, "").seconds, run("one.json", "").peak_rss
    rows, geo = [["Copying, with no lookup", "", f"{plain:.2f}", "", ""]], "city.mmdb --key src_ip"
    for title, options in [
        ("GeoIP, two fields", f"{geo} --select country.iso_code --select city.names.en"),
        ("GeoIP, the whole record", geo),
        (f"{count:,} indicators", "iocs.csv --key src_ip"),
    ]:
        loading, whole = (
            run(name, f"| enrich {options} --into x") for name in ("one.json", source.name)
        )
        seconds, memory = whole.seconds - loading.seconds, loading.peak_rss - empty
        size = (
            f"{memory / count:.0f} bytes a row"
            if "iocs" in options
            else f"{whole.peak_rss / MB:.0f} MB"
        )
        rows.append(
            [title, f"{loading.seconds:.2f}", f"{seconds:.2f}", f"{plain / seconds:.2f}", size]
        )
    header = ["Job", "Loading, s", "Events, s", "Of the plain rate (target 0.5)", "Memory"]
    report.table("Lookups", header, rows)
