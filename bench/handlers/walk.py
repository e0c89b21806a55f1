"""Visits every value."""

from typing import Any


def leaves(value: object) -> int:
    if isinstance(value, dict):
        return sum(map(leaves, value.values()))
    return sum(map(leaves, value)) if isinstance(value, list) else 1


def handler(event: dict[str, Any]) -> dict[str, Any]:
    event["leaves"] = leaves(event)
    return event
