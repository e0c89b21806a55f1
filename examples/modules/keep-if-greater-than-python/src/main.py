from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Callable

    from weir import Config, Event, Result


def create(config: Config) -> Callable[[Event], Result]:
    def handler(event: Event) -> Result:
        metric = event.get("metric")
        return event if metric is not None and metric > config["threshold"] else None

    return handler
