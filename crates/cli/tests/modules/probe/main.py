"""Does what each event's `do` says. The other two languages do the same."""

from __future__ import annotations

import asyncio
import copy
import math
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from weir import Config, Context, Event, Result

hoard: list[list[float]] = []
seen = {"calls": 0, "is_set_up": False}


def setup() -> None:
    seen["is_set_up"] = True


def handler(event: Event, context: Context) -> Any:
    seen["calls"] += 1
    match event.get("do"):
        case "drop":
            return None
        case "several":
            return [event, {"part": 2}]
        case "none":
            return []
        case "envelope":
            return {"event": {"kind": "alert"}}
        case "text":
            return "text"
        case "add":
            event["zz"] = True
        case "copy":
            return {**event}
        case "rebuild":
            return copy.deepcopy(event)
        case "next":
            event["zz"] = event["id"] + 1
        case "count":
            event["zz"] = seen["calls"] if seen["is_set_up"] else 0
        case "settings":
            return {"config": context.config, "env": os.environ["MAX_AGE"]}
        case "edit":
            del event["gone"]
            event["nested"]["inner"] = "new"
            event["list"].append(3)
        case "later":
            return asyncio.sleep(0.001, event)
        case "print":
            print('{"count":0}', os.environ["API_TOKEN"])
        case "measure":
            context.metrics.counter("seen", {"kind": 'a"b'}).inc(2)
            context.metrics.gauge("level").set(event["level"])
            context.metrics.timer("work").record(0.25)
        case "throw":
            raise ValueError(f"no good: {os.environ.get('API_TOKEN')}")  # throw
        case "spin":
            sum(map(math.sqrt, range(10**15)))  # spin
        case "hoard":
            while True:
                hoard.append([1.5] * 100_000)  # hoard
        case "die":
            os._exit(7)
    return event


def factory(_: Config, context: Context) -> Callable[[Event], Result]:
    def add(event: Event) -> Any:
        if "do" in event:
            return handler(event, context)
        context.state["sum"] = context.state.get("sum", 0) + event["n"]
        return {"sum": context.state["sum"]}

    return add


def sink(events: list[Event]) -> None:
    if any(event.get("do") == "throw" for event in events):
        raise ValueError("refused")
    if events[0].get("do") == "outage":
        seen["calls"] += 1
        if seen["calls"] < 5:
            raise ConnectionError("down")
    print("wrote", *(event["n"] for event in events))


def source(context: Context) -> Iterator[Result]:
    yield {"n": 2**64 - 1}
    yield [{"n": 2}, {"n": 3}]
    if context.config["fails"]:
        raise ValueError("dried up")


def teardown() -> None:
    print("stopped")


match os.environ["ROLE"]:
    case "factory":
        create = factory
    case "sink":
        write = sink
    case "source":
        read = source
