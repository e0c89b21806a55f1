"""JSON lines in which something never repeats, to defeat caches and to fill tables."""

from collections.abc import Iterator
from itertools import count
from random import Random

from . import compact

DISTINCT_IDS = 1_000_000


def keys() -> Iterator[str]:
    """Events that end in `level` and `n`, after eight keys that no other event has."""
    rng = Random(3)
    for n in count():
        event: dict[str, object] = {
            f"{rng.getrandbits(24):06x}_{n}_{slot}": (
                rng.getrandbits(30) if slot % 2 else f"value {rng.getrandbits(96):x}"
            )
            for slot in range(8)
        }
        yield compact(event | {"level": rng.randrange(10), "n": n}) + "\n"


def ids() -> Iterator[str]:
    """Events whose `id` is new every other time, until there are a million."""
    rng = Random(4)
    for n in count():
        fresh = n // 2
        number = fresh if n % 2 == 0 else rng.randint(0, fresh)
        # An odd multiplier scatters the numbers and maps no two of them to one id.
        scattered = number % DISTINCT_IDS * 0x9E3779B97F4A7C15 % (1 << 64)
        yield f'{{"id":"req-{scattered:016x}","n":{n},"bytes":{rng.getrandbits(17)}}}\n'
