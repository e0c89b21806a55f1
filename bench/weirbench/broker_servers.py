"""The brokers and emulators of `scripts/services`, on loopback. Each gives its port."""

import os
import shutil
import socket
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from .common import CACHE, PACKAGE, BenchError
from .servers import installed, listening


def service(path: str) -> str:
    program = CACHE / "services" / path
    if not program.exists():
        raise BenchError(f"{program} is missing; run scripts/services")
    return str(program)


def cpu_seconds(parent: int) -> float:
    """What all living descendants of a process have used."""
    ticks, family = 0, {parent}
    stats = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            stats[int(path.parent.name)] = path.read_text().rpartition(")")[2].split()
        except OSError:
            continue
    while children := [pid for pid, fields in stats.items() if int(fields[1]) in family]:
        family = set(children)
        ticks += sum(int(field) for pid in children for field in stats[pid][11:15])
    return ticks / os.sysconf("SC_CLK_TCK")


def run(folder: Path, *command: str, **settings: str) -> AbstractContextManager[int]:
    """`{port}` stands for the port, in the command and in the settings of its environment."""
    words = ["env", f"HOME={folder}", *(f"{name}={value}" for name, value in settings.items())]
    logged = ["sh", "-c", 'exec "$@" 2>>server.log', "sh", *words, *command]
    return listening(lambda port, _: [word.replace("{port}", str(port)) for word in logged], folder)


def redis(folder: Path) -> AbstractContextManager[int]:
    program = service("brokers/bin/redis-server")
    return run(folder, program, "--bind", "127.0.0.1", "--port", "{port}", "--save", "")


def beanstalkd(folder: Path) -> AbstractContextManager[int]:
    return run(folder, service("beanstalkd/usr/bin/beanstalkd"), "-l", "127.0.0.1", "-p", "{port}")


def mosquitto(folder: Path) -> AbstractContextManager[int]:
    settings = [
        "allow_anonymous true",
        "max_queued_messages 0",
        "set_tcp_nodelay true",
        "listener {port} 127.0.0.1",
    ]
    start = 'echo "$1" >mosquitto.conf && exec "$0" -c mosquitto.conf'
    return run(folder, "sh", "-c", start, service("brokers/sbin/mosquitto"), "\n".join(settings))


@contextmanager
def rabbitmq(folder: Path) -> Iterator[int]:
    (folder / "plugins").write_text("[].")
    (folder / "rabbitmq.conf").write_text("distribution.listener.interface = 127.0.0.1\n")
    own_port = free_port()
    epmd = service("brokers/bin/epmd")
    with (
        run(folder, epmd, "-address", "127.0.0.1", "-port", "{port}") as names,
        run(
            folder,
            service("brokers/lib/rabbitmq/sbin/rabbitmq-server"),
            PATH=f"{service('brokers/bin')}:/usr/bin:/bin",
            ERL_EPMD_ADDRESS="127.0.0.1",
            ERL_EPMD_PORT=str(names),
            RABBITMQ_NODENAME="bench@localhost",
            RABBITMQ_NODE_IP_ADDRESS="127.0.0.1",
            RABBITMQ_NODE_PORT="{port}",
            RABBITMQ_DIST_PORT=str(own_port),
            RABBITMQ_CONFIG_FILE=f"{folder}/rabbitmq.conf",
            RABBITMQ_ENABLED_PLUGINS_FILE=f"{folder}/plugins",
            RABBITMQ_MNESIA_BASE=f"{folder}/data",
            RABBITMQ_LOG_BASE=f"{folder}/log",
            RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=(
                "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"
            ),
        ) as port,
    ):
        yield port


def ministack(folder: Path) -> AbstractContextManager[int]:
    return run(
        folder,
        service("ministack/bin/ministack"),
        BIND_HOST="127.0.0.1",
        MINISTACK_HOST="127.0.0.1",
        GATEWAY_PORT="{port}",
        AWS_ENDPOINT_URL="http://127.0.0.1:{port}",
        SFTP_ENABLED="0",
        LAMBDA_EXECUTOR="local",
        TMPDIR=str(folder),
    )


def kinesalite(folder: Path) -> AbstractContextManager[int]:
    start = (
        "require(process.argv[1])({createStreamMs: 0, deleteStreamMs: 0})"
        ".listen({port}, '127.0.0.1')"
    )
    module = service("kinesalite/node_modules/kinesalite")
    return run(folder, installed("node", "Node.js"), "-e", start, module)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def etcd(folder: Path) -> AbstractContextManager[int]:
    own, peers = "http://127.0.0.1:{port}", f"http://127.0.0.1:{free_port()}"
    urls = ["--listen-client-urls", own, "--advertise-client-urls", own]
    return run(folder, service("etcd/bin/etcd"), *urls, "--listen-peer-urls", peers)


def opensearch(folder: Path) -> AbstractContextManager[int]:
    """It refuses to run as root, so root runs it as another user of a namespace of its own."""
    home = Path(service("opensearch"))
    (home / "libexec/opensearch/plugins").mkdir(exist_ok=True)
    options = shutil.copytree(home / "libexec/opensearch/config", folder / "config") / "jvm.options"
    options.write_text(options.read_text().replace("logs/", f"{folder}/"))
    settings = (
        f"network.host=127.0.0.1 http.port={{port}} transport.port={free_port()} "
        f"discovery.type=single-node path.data={folder}/data path.logs={folder}/logs "
        "cluster.routing.allocation.disk.threshold_enabled=false"
    )
    return run(
        folder,
        *["unshare", "--map-user=1000"] * (os.geteuid() == 0),
        str(home / "bin/opensearch"),
        *(f"-E{setting}" for setting in settings.split()),
        OPENSEARCH_JAVA_HOME=str(home / "lib/jvm"),
        OPENSEARCH_JAVA_OPTS="-Djava.net.preferIPv4Stack=true",
        OPENSEARCH_PATH_CONF=str(folder / "config"),
        OPENSEARCH_TMPDIR=str(folder),
    )


def tally(protocol: str) -> Callable[[Path], AbstractContextManager[int]]:
    script = str(PACKAGE / "tally_server.py")
    return lambda folder: run(
        folder, service("python/bin/python"), "-I", script, protocol, "{port}"
    )
