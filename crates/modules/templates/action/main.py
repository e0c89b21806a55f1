from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Callable

    from weir import Config, Context, Event, Result


def create(config: Config, context: Context) -> Callable[[Event], Result]:
    def handler(event: Event) -> Result:
        seen = context.state["seen"] = context.state.get("seen", 0) + 1
        return {**event, "seen": seen} if seen % config["every"] == 0 else None

    return handler
