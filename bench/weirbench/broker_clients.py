"""Each service's usual Python client, doing a sink's job. It runs in the tests' Python.

Usage: broker_clients.py NAME PORT [FILE]

With a file, it sends each line, waits until the server has confirmed all, and prints the seconds
and the CPU seconds that this took. Without, it prints how many messages the server has, and leaves
the place empty and ready. Lines are sent as they are, whereas weir also checks that they are JSON.
"""

import importlib
import io
import itertools
import json
import sys
import time
import zipfile
from base64 import b64encode
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

PLACE = "bench"
BATCH = 2000
IN_FLIGHT = 16


def batches(lines: list[bytes], size: int) -> Iterator[list[bytes]]:
    return (lines[at : at + size] for at in range(0, len(lines), size))


class Client:
    """Its library is imported before the clock starts."""

    LIBRARY: ClassVar[str]

    def __init__(self, port: int) -> None:
        self.port, self.library = port, importlib.import_module(self.LIBRARY)

    def send(self, lines: list[bytes]) -> None:
        raise NotImplementedError

    def drain(self) -> int:
        raise NotImplementedError


class RedisList(Client):
    LIBRARY = "redis"

    def send(self, lines: list[bytes]) -> None:
        database = self.library.Redis("127.0.0.1", self.port)
        for batch in batches(lines, BATCH):
            database.rpush(PLACE, *batch)

    def drain(self) -> int:
        commands = self.library.Redis("127.0.0.1", self.port).pipeline()
        return int(commands.llen(PLACE).delete(PLACE).execute()[0])


class RedisStream(Client):
    LIBRARY = "redis"

    def send(self, lines: list[bytes]) -> None:
        commands = self.library.Redis("127.0.0.1", self.port).pipeline(transaction=False)
        for batch in batches(lines, BATCH):
            for line in batch:
                commands.xadd(PLACE, {"data": line})
            commands.execute()

    def drain(self) -> int:
        commands = self.library.Redis("127.0.0.1", self.port).pipeline()
        return int(commands.xlen(PLACE).delete(PLACE).execute()[0])


class Beanstalkd(Client):
    """The library has no way to send several jobs at once."""

    LIBRARY = "greenstalk"

    def connect(self) -> Any:
        return self.library.Client(("127.0.0.1", self.port), encoding=None, use=PLACE, watch=PLACE)

    def send(self, lines: list[bytes]) -> None:
        client = self.connect()
        for line in lines:
            client.put(line)

    def drain(self) -> int:
        client = self.connect()
        count = int(client.stats_tube(PLACE)["current-jobs-ready"])
        for _ in range(count):
            client.delete(client.reserve(0))
        return count


class Mqtt(Client):
    LIBRARY = "paho.mqtt.client"

    def connect(self, name: str) -> Any:
        version = self.library.CallbackAPIVersion.VERSION2
        client = self.library.Client(version, name, clean_session=not name)
        client.max_inflight_messages_set(1000)
        client.connect("127.0.0.1", self.port)
        return client

    def send(self, lines: list[bytes]) -> None:
        client = self.connect("")
        for batch in batches(lines, 1000):
            last = [client.publish(PLACE, line, 1) for line in batch][-1]
            while not last.is_published():
                client.loop()

    def drain(self) -> int:
        """A session keeps the messages, and an empty one marks their end."""
        client, lengths = self.connect("reader"), []
        client.on_message = lambda _, __, message: lengths.append(len(message.payload))
        client.subscribe(PLACE, 1)
        client.publish(PLACE, b"", 1)
        while not lengths or lengths[-1]:
            client.loop()
        client.disconnect()
        client.loop_forever()
        return len(lengths) - 1


class Amqp(Client):
    LIBRARY = "pika"

    def send(self, lines: list[bytes]) -> None:
        """Only the asynchronous connection lets several messages wait for their confirmations."""
        waiting, unconfirmed, sent = batches(lines, BATCH), set[int](), 0
        persistent = self.library.BasicProperties(delivery_mode=2)

        def publish(channel: Any) -> None:
            nonlocal sent
            for line in next(waiting, []):
                channel.basic_publish("", PLACE, line, persistent, mandatory=True)
                unconfirmed.add(sent := sent + 1)
            if not unconfirmed:
                connection.ioloop.stop()

        def confirm(channel: Any, answer: Any) -> None:
            tag = answer.delivery_tag
            first = min(unconfirmed) if answer.multiple else tag
            unconfirmed.difference_update(range(first, tag + 1))
            if not unconfirmed:
                publish(channel)

        def begin(channel: Any) -> None:
            channel.confirm_delivery(
                lambda frame: confirm(channel, frame.method), lambda _: publish(channel)
            )

        connection = self.library.SelectConnection(
            self.library.ConnectionParameters("127.0.0.1", self.port),
            lambda opened: opened.channel(on_open_callback=begin),
        )
        connection.ioloop.start()

    def drain(self) -> int:
        address = self.library.ConnectionParameters("127.0.0.1", self.port)
        with self.library.BlockingConnection(address) as connection:
            channel = connection.channel()
            channel.queue_declare(PLACE, durable=True)
            return int(channel.queue_purge(PLACE).method.message_count)


class Aws(Client):
    LIBRARY = "boto3"
    SERVICE: ClassVar[str]
    ENTRIES: ClassVar[int]
    THREADS: ClassVar[int] = IN_FLIGHT

    def __init__(self, port: int) -> None:
        super().__init__(port)
        config = importlib.import_module("botocore.config").Config(max_pool_connections=IN_FLIGHT)
        self.endpoint = f"http://127.0.0.1:{port}"
        self.client = self.library.client(self.SERVICE, endpoint_url=self.endpoint, config=config)

    def send(self, lines: list[bytes]) -> None:
        with ThreadPoolExecutor(self.THREADS) as pool:
            list(pool.map(self.request, batches(lines, self.ENTRIES)))

    def request(self, lines: list[bytes]) -> None:
        raise NotImplementedError


class Sqs(Aws):
    SERVICE, ENTRIES = "sqs", 10

    def request(self, lines: list[bytes]) -> None:
        entries = [{"Id": str(at), "MessageBody": line.decode()} for at, line in enumerate(lines)]
        url = f"{self.endpoint}/000000000000/{PLACE}"
        self.client.send_message_batch(QueueUrl=url, Entries=entries)

    def drain(self) -> int:
        url = self.client.create_queue(QueueName=PLACE)["QueueUrl"]
        found = self.client.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])
        self.client.purge_queue(QueueUrl=url)
        return int(found["Attributes"]["ApproximateNumberOfMessages"])


class Kinesis(Aws):
    SERVICE, ENTRIES, THREADS = "kinesis", 500, 4

    def request(self, lines: list[bytes]) -> None:
        records = [{"Data": line, "PartitionKey": str(at)} for at, line in enumerate(lines)]
        self.client.put_records(StreamName=PLACE, Records=records)

    def drain(self) -> int:
        count = 0
        if self.client.list_streams()["StreamNames"]:
            answer = self.client.get_shard_iterator(
                StreamName=PLACE, ShardId="shardId-000000000000", ShardIteratorType="TRIM_HORIZON"
            )
            iterator = answer["ShardIterator"]
            while (answer := self.client.get_records(ShardIterator=iterator))["Records"]:
                count, iterator = count + len(answer["Records"]), answer["NextShardIterator"]
            self.client.delete_stream(StreamName=PLACE)
            self.client.get_waiter("stream_not_exists").wait(
                StreamName=PLACE, WaiterConfig={"Delay": 1}
            )
        self.client.create_stream(StreamName=PLACE, ShardCount=1)
        self.client.get_waiter("stream_exists").wait(StreamName=PLACE, WaiterConfig={"Delay": 1})
        return count


class Lambda(Aws):
    SERVICE, ENTRIES = "lambda", 1

    def request(self, lines: list[bytes]) -> None:
        self.client.invoke(FunctionName=PLACE, Payload=lines[0])["Payload"].read()

    def drain(self) -> int:
        """The function adds a byte to a file for each event."""
        tally, archive = Path("invocations").resolve(), io.BytesIO()
        with zipfile.ZipFile(archive, "w") as files:
            files.writestr("tally.py", f"def handle(*_): open({str(tally)!r}, 'a').write('.')")
        with suppress(self.client.exceptions.ResourceConflictException):
            self.client.create_function(
                FunctionName=PLACE,
                Runtime="python3.12",
                Handler="tally.handle",
                Timeout=60,
                Role="arn:aws:iam::000000000000:role/bench",
                Code={"ZipFile": archive.getvalue()},
            )
        self.client.get_waiter("function_active_v2").wait(FunctionName=PLACE)
        count = tally.stat().st_size if tally.exists() else 0
        tally.write_bytes(b"")
        return count


class OpenSearch(Client):
    LIBRARY = "opensearchpy"

    def send(self, lines: list[bytes]) -> None:
        client = self.library.OpenSearch(f"http://127.0.0.1:{self.port}", timeout=120)
        documents = (line.decode() for line in lines)
        self.library.helpers.bulk(
            client, documents, index=PLACE, chunk_size=10_000, max_chunk_bytes=5 << 20
        )

    def drain(self) -> int:
        client = self.library.OpenSearch(f"http://127.0.0.1:{self.port}", timeout=120)
        client.cluster.health(wait_for_status="yellow")
        client.indices.refresh(index=PLACE, ignore_unavailable=True)
        count = int(client.count(index=PLACE, ignore_unavailable=True)["count"])
        client.indices.delete(index=PLACE, ignore_unavailable=True)
        client.indices.create(index=PLACE)
        return count


class Etcd(Client):
    """It uses the same JSON gateway as weir."""

    LIBRARY = "requests"

    def send(self, lines: list[bytes]) -> None:
        session, numbers = self.library.Session(), itertools.count()
        for batch in batches(lines, 128):
            pairs = ((b"weir/%09d" % next(numbers), line) for line in batch)
            puts = [
                {"key": b64encode(key).decode(), "value": b64encode(value).decode()}
                for key, value in pairs
            ]
            body = {"success": [{"requestPut": put} for put in puts]}
            session.post(f"http://127.0.0.1:{self.port}/v3/kv/txn", json=body).raise_for_status()

    def drain(self) -> int:
        every = {"key": "AA==", "range_end": "AA=="}
        answer = self.library.post(f"http://127.0.0.1:{self.port}/v3/kv/deleterange", json=every)
        return int(answer.json().get("deleted", 0))


class Tallied(Client):
    def drain(self) -> int:
        time.sleep(0.5)
        count = Path("tally").stat().st_size
        Path("tally").write_bytes(b"")
        return count


class Logstash(Tallied):
    LIBRARY = "socket"

    def send(self, lines: list[bytes]) -> None:
        for batch in batches(lines, 8000):
            with self.library.create_connection(("127.0.0.1", self.port)) as connection:
                connection.sendall(b"\n".join([*batch, b""]))
                connection.shutdown(self.library.SHUT_WR)
                connection.recv(1)


class Fluent(Tallied):
    """The library sends events one by one, and waits for no acknowledgement."""

    LIBRARY = "fluent.sender"

    def send(self, lines: list[bytes]) -> None:
        with self.library.FluentSender(PLACE, "127.0.0.1", self.port) as sender:
            for line in lines:
                sender.emit(None, json.loads(line))


class Splunk(Tallied):
    LIBRARY = "requests"

    def send(self, lines: list[bytes]) -> None:
        session = self.library.Session()
        for batch in batches(lines, 1500):
            body = b"".join(b'{"event":%s}\n' % line for line in batch)
            session.post(f"http://127.0.0.1:{self.port}/", data=body).raise_for_status()


class Http(Tallied):
    LIBRARY = "requests"

    def send(self, lines: list[bytes]) -> None:
        session = self.library.Session()
        for line in lines:
            url = f"http://127.0.0.1:{self.port}/{json.loads(line)['event_type']}"
            session.post(url, data=line).raise_for_status()


class Exec(Tallied):
    LIBRARY = "subprocess"

    def send(self, lines: list[bytes]) -> None:
        for line in lines:
            command = ["sh", "-c", "printf . >>tally"]
            self.library.run(command, input=line, capture_output=True, timeout=60, check=True)


def main(name: str, port: str, file: str = "") -> None:
    client: Client = globals()[name](int(port))
    if not file:
        print(client.drain())
        return
    start, cpu = time.perf_counter(), time.process_time()
    client.send(Path(file).read_bytes().splitlines())
    print(time.perf_counter() - start, time.process_time() - cpu)


if __name__ == "__main__":
    main(*sys.argv[1:])
