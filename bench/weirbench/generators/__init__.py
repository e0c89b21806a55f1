"""Seeded synthetic logs. Each generator is endless and yields the same text on every run."""

import json
from datetime import UTC, datetime, timedelta

compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode

_START = datetime(2026, 1, 31, tzinfo=UTC)


def clock(microseconds: int) -> str:
    """The time that long after the logs begin, in ISO 8601 without a zone."""
    moment = _START + timedelta(microseconds=microseconds)
    return moment.isoformat(timespec="microseconds").removesuffix("+00:00")


def private_address(number: int) -> str:
    """The address at this offset into 10.0.0.0/8."""
    return f"10.{number >> 16}.{number >> 8 & 255}.{number & 255}"
