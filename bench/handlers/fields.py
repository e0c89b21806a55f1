"""Reads two fields and adds one."""

from typing import Any


def handler(event: dict[str, Any]) -> dict[str, Any]:
    event["is_web"] = event["proto"] == "TCP" and event["dest_port"] == 443
    return event
