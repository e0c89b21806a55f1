from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Iterator

    from weir import Context, Event


def read(context: Context) -> Iterator[Event]:
    for number in range(1, context.config["count"] + 1):
        yield {"number": number}
