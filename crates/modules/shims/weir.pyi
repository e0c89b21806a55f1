"""The types of a module's functions, for editors. Import them only under `TYPE_CHECKING`."""

from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeAlias

Event: TypeAlias = dict[str, Any]
Config: TypeAlias = dict[str, Any]
Result: TypeAlias = Event | list[Event] | None

class Counter(Protocol):
    def inc(self, amount: float = 1) -> None: ...

class Gauge(Protocol):
    def set(self, level: float) -> None: ...

class Timer(Protocol):
    def record(self, seconds: float) -> None: ...
    def time(self) -> AbstractContextManager[None]: ...

class Metrics(Protocol):
    def counter(self, name: str, labels: dict[str, Any] | None = None) -> Counter: ...
    def gauge(self, name: str, labels: dict[str, Any] | None = None) -> Gauge: ...
    def timer(self, name: str, labels: dict[str, Any] | None = None) -> Timer: ...

class Context(Protocol):
    name: str
    config: Config
    metrics: Metrics
    # Only what `create` has made has one. It outlasts a restart, as JSON.
    state: dict[str, Any]
