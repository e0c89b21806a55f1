from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from weir import Context, Event


def write(events: list[Event], context: Context) -> None:
    if any("message" not in event for event in events):
        raise ValueError("an event has no message")
    for event in events:
        print(context.config["prefix"], event["message"])
    context.metrics.counter("written").inc(len(events))
