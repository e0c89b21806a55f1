"""Speaks the batch protocol for a module that is written in Python."""

import ast
import datetime
import faulthandler
import gc
import importlib.util
import json
import marshal
import math
import os
import signal
import sys
import time
import types
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

# weir runs that file and this as one.
if TYPE_CHECKING:
    from fields import definition, fields_used, made_by, never_returns  # noqa: TC004

PROTOCOL = 1
SOCKET = 3
MARSHAL = 4
MAX_SERIES = 1000
# The flag of a function that has `*arguments`.
TAKES_ANY = 0x04
# Goes before an answer that is the excerpt which the handler was given.
EXCERPT = b"."

Json = dict[str, Any]
Handler = Callable[[Any], Any]


class Series:
    """A counter, a gauge or a timer."""

    def __init__(self, identity: Json, changed: set["Series"]) -> None:
        self._identity, self._changed = identity, changed
        self._value, self._count = 0.0, 0

    def record(self, value: float) -> None:
        kind = self._identity["kind"]
        if not math.isfinite(value) or (value < 0 and kind != "gauge"):
            raise ValueError(f"the {kind} {self._identity['name']} cannot take {value}")
        self._value = float(value) + (0 if kind == "gauge" else self._value)
        self._count += 1
        self._changed.add(self)

    set = record

    def inc(self, amount: float = 1) -> None:
        self.record(amount)

    @contextmanager
    def time(self) -> Iterator[None]:
        began = time.perf_counter()
        try:
            yield
        finally:
            self.record(time.perf_counter() - began)

    def drain(self) -> Json:
        measure = {**self._identity, "value": self._value, "count": self._count}
        self._value, self._count = 0.0, 0
        return measure


class Metrics:
    def __init__(self) -> None:
        self._all: dict[object, Series] = {}
        self._changed: set[Series] = set()

    def counter(self, name: str, labels: Json | None = None) -> Series:
        return self._find("counter", name, labels)

    def gauge(self, name: str, labels: Json | None = None) -> Series:
        return self._find("gauge", name, labels)

    def timer(self, name: str, labels: Json | None = None) -> Series:
        return self._find("timer", name, labels)

    def _find(self, kind: str, name: str, labels: Json | None) -> Series:
        texts = {str(key): str(value) for key, value in (labels or {}).items()}
        key = (kind, name, *texts.items())
        if key not in self._all:
            if len(self._all) >= MAX_SERIES:
                raise ValueError(f"a module may have up to {MAX_SERIES} series of metrics")
            identity = {"kind": kind, "name": str(name), "labels": texts}
            self._all[key] = Series(identity, self._changed)
            if kind != "gauge":
                self._changed.add(self._all[key])
        return self._all[key]

    def drain(self) -> list[Json]:
        return [self._changed.pop().drain() for _ in range(len(self._changed))]


def describe(error: BaseException) -> str:
    """What went wrong on one line, and then the trace, with the innermost call first."""
    places, trace = [], error.__traceback__
    while trace:
        places.append(f"{trace.tb_frame.f_code.co_filename}:{trace.tb_lineno}")
        trace = trace.tb_next
    if isinstance(error, SyntaxError):
        places.append(f"{error.filename}:{error.lineno}")
    message = f"{type(error).__name__}: {error}".replace("\n", " ")
    return "\n".join([message, *reversed(places)]).encode(errors="replace").decode()


def is_outage(error: BaseException) -> bool:
    """Network libraries raise kinds of OSError, and give a refusal by the server its status."""
    status = getattr(getattr(error, "response", None), "status_code", getattr(error, "code", None))
    if isinstance(status, int):
        return bool(getattr(error, "retry", status in (401, 403, 404, 408, 429) or status >= 500))
    return bool(getattr(error, "retry", isinstance(error, OSError)))


def plain(value: object) -> Any:
    """Turns what `marshal` refuses into the types that JSON has."""
    if isinstance(value, Mapping):
        return {plain(key): plain(member) for key, member in value.items()}
    if isinstance(value, list | tuple | set | frozenset | Iterator):
        return [plain(item) for item in value]
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return value if isinstance(value, bytes) else json.loads(json.dumps(value))


def pack(result: Any) -> bytes:
    try:
        return marshal.dumps(result, MARSHAL)
    except ValueError:
        return marshal.dumps(plain(result), MARSHAL)


def taking(function: Any, count: int) -> int:
    """How many of `count` arguments a function takes."""
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    if code is None:
        return count - 1
    is_bound = not isinstance(function, types.FunctionType)
    return count if code.co_flags & TAKES_ANY else min(count, int(code.co_argcount) - is_bound)


class Module:
    def __init__(self, entry: Path, name: str, config: Json) -> None:
        sys.path.insert(0, str(entry.parent))
        own_name = "weir_module" if entry.stem in sys.modules else entry.stem
        spec = importlib.util.spec_from_file_location(own_name, entry)
        if not spec:
            raise ImportError(f"cannot load {entry}")
        code = sys.modules[own_name] = importlib.util.module_from_spec(spec)
        tree = ast.parse(entry.read_bytes(), entry)
        exec(compile(tree, entry, "exec"), vars(code))
        found = {"handler": getattr(code, "processEvent", None), **vars(code)}
        names = ["handler", "create", "write", "read", "setup", "teardown"]
        self.exports: Json = {name: found[name] for name in names if callable(found.get(name))}
        if "create" in self.exports:
            function = made_by(definition(self.exports["create"], tree, str(entry)))
        else:
            function = definition(self.exports.get("handler"), tree, str(entry))
        self.fields, self.is_forgetful = fields_used(function), never_returns(function)
        self.context = types.SimpleNamespace(name=name, config=config, metrics=METRICS)
        self.instances: dict[int, tuple[Handler, types.SimpleNamespace]] = {}
        self.source: Any = None
        self.loop: Any = None

    def settle(self, result: Any) -> Any:
        if not hasattr(result, "__await__"):
            return result
        # It takes longer to import than most modules take to start.
        self.loop = self.loop or importlib.import_module("asyncio").new_event_loop()
        return self.loop.run_until_complete(result)

    def call(self, name: str, *arguments: object) -> Any:
        function = self.exports[name]
        return self.settle(function(*arguments[: taking(function, len(arguments))]))

    def open(self, instance: int, state: object) -> tuple[Handler, types.SimpleNamespace]:
        if instance not in self.instances:
            context, handler = self.context, self.exports.get("handler")
            if instance:
                context = types.SimpleNamespace(
                    **vars(context), state={} if state is None else state
                )
                handler = self.call("create", context.config, context)
            if not callable(handler):
                raise TypeError("create must return a function")
            wants_context = taking(handler, 2) == 2
            bound = (lambda event: handler(event, context)) if wants_context else handler
            self.instances[instance] = (bound, context)
        return self.instances[instance]

    def answer(self, request: Json, events: list[Any]) -> tuple[Json, list[bytes]]:
        if self.is_forgetful:
            print("the handler has no `return`, so it drops every event", file=sys.stderr)
            self.is_forgetful = False
        for instance in request.get("release", []):
            self.instances.pop(instance, None)
        handler, context = self.open(request.get("instance", 0), request.get("state"))
        answers, mark = [], b"" if self.fields is None else EXCERPT
        for event in events:
            try:
                result = handler(event)
                if type(result) is not dict:
                    result = self.settle(result)
                    # A string by itself would be taken for an error.
                    result = [result] if isinstance(result, str) else result
                answers.append(mark + pack(result) if result is event else pack(result))
            except MemoryError:
                raise
            except Exception as error:
                answers.append(pack(describe(error)))
        return ({"state": context.state} if "instance" in request else {}), answers

    def read(self) -> list[bytes]:
        if self.source is None:
            events = self.call("read", self.context)
            self.source = events if hasattr(events, "__anext__") else iter(events)
        with suppress(StopIteration, StopAsyncIteration):
            is_async = hasattr(self.source, "__anext__")
            yielded = self.settle(anext(self.source)) if is_async else next(self.source)
            return [pack(yielded if isinstance(yielded, list) else [yielded])]
        return []

    def serve(self, request: Json, events: list[Any]) -> tuple[Json, list[bytes]]:
        match request["op"]:
            case "events":
                return self.answer(request, events)
            case "read":
                return {}, self.read()
            case "write" if "write" in self.exports:
                self.call("write", events, self.context)
            case "write":
                for event in events:
                    self.call("handler", event, self.context)
            case hook:
                self.call(hook, self.context)
        return {}, []


def message(reply: Json, answers: list[bytes]) -> bytes:
    body = b"".join([len(answer).to_bytes(4, "little") + answer for answer in answers])
    reply |= {"bytes": len(body), "metrics": METRICS.drain()}
    return json.dumps(reply, allow_nan=False).encode() + b"\n" + body


def main() -> None:
    faulthandler.enable(all_threads=False)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    faulthandler.register(signal.SIGINT, all_threads=False, chain=True)
    os.set_inheritable(SOCKET, False)
    # A batch makes many containers at once, which is no sign of garbage.
    gc.set_threshold(20_000)
    module = None
    with os.fdopen(SOCKET, "rb") as reader, os.fdopen(SOCKET, "wb", closefd=False) as writer:
        while line := reader.readline():
            request = json.loads(line)
            events = marshal.loads(reader.read(request["bytes"])) if request["bytes"] else []
            try:
                if module:
                    reply = message(*module.serve(request, events))
                else:
                    module = Module(Path(sys.argv[1]), request["name"], request["config"])
                    about = {"exports": [*module.exports], "fields": module.fields}
                    reply = message({"protocol": PROTOCOL, **about}, [])
            except MemoryError as error:
                # What has filled the memory may still be held, so the process starts anew.
                os.write(2, f"{describe(error)}\n".encode())
                os._exit(1)
            except Exception as error:
                reply = message({"error": describe(error), "retry": is_outage(error)}, [])
            writer.write(reply)
            writer.flush()


METRICS = Metrics()
main()
