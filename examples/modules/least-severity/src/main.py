from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from weir import Context, Event, Result

SEVERITIES = ["debug", "info", "warning", "error"]


def handler(event: Event, context: Context) -> Result:
    lower = SEVERITIES[: SEVERITIES.index(context.config["least"])]
    return None if event.get("severity") in lower else event
