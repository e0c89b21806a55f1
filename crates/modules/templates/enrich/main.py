from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from weir import Context, Event, Result


def handler(event: Event, context: Context) -> Result:
    event["site"] = context.config["site"]
    return event
