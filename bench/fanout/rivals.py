"""Starts the gateways that read-fanout is measured against, each in its best fair form."""

import asyncio
import json
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from bench.fanout import programs
from bench.fanout.crowd import UPGRADE, Greeting, client_frame
from bench.fanout.feed import PARTITIONS, Outgoing, Send, open_feed
from bench.fanout.gateways import SECRET, Gateway, Opener, json_frame, token
from bench.fanout.traffic import Receipt
from bench.harness import peer_command
from devstack import Sandbox, StackError
from devstack.ports import HOST, accepts, free_port
from devstack.process import Process
from devstack.waiting import eventually

CENTRIFUGO = "Centrifugo"
FLOOR = "bare socket writes"

NGINX = """
load_module {module};
daemon off; worker_processes 1; pid nginx.pid; error_log stderr;
events {{ worker_connections 12000; }}
http {{
  access_log off; client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
  uwsgi_temp_path tmp; scgi_temp_path tmp;
  server {{
    listen 127.0.0.1:{port} backlog=4096;
    location ~ ^/sub/(\\d+)$ {{
      nchan_subscriber websocket; nchan_channel_id $1; nchan_subscriber_first_message newest;
    }}
    location ~ ^/pub/(\\d+)$ {{
      nchan_publisher websocket; nchan_channel_id $1; nchan_message_buffer_length 16;
    }}
  }}
}}
"""


async def _listening(server: Process, port: int) -> None:
    await eventually(lambda: accepts(port) or not server.running, timeout=120)
    if not server.running:
        raise StackError(f"The peer exited with {server.exit_code}.")


@asynccontextmanager
async def centrifugo(
    box: Sandbox, runtime: Sequence[str], *, engine: str = "redis"
) -> AsyncIterator[Gateway]:
    """`runtime` holds Go's settings. Over many partitions, it joins more receipts a write."""
    port, topic, bootstrap = free_port(), box.topic(PARTITIONS), box.stack.kafka.bootstrap
    redis = box.stack.redis.start()
    consumer = {
        "brokers": [bootstrap],
        "topics": [topic],
        "consumer_group": topic,
        "max_poll_records": 1000,
        "publication_data_mode": {"enabled": True},
    }
    config = {
        "usage_stats": {"disabled": True},
        "http_server": {"address": HOST, "port": port},
        "log": {"level": "warn"},
        "client": {"token": {"hmac_secret_key": SECRET}},
        "engine": {"type": engine, "redis": {"address": redis.url, "prefix": topic}},
        "uni_websocket": {
            "enabled": True,
            "join_push_messages": True,
            "read_buffer_size": 512,
            "use_write_buffer_pool": True,
        },
        "consumers": [{"name": "receipts", "enabled": True, "type": "kafka", "kafka": consumer}],
    }

    def greet(room: int, seat: int) -> Greeting:
        hello = json_frame({"token": token(room, seat, channels=[str(room)])})
        return Greeting(room, "/connection/uni_websocket", hello, b'"connect"')

    def record(receipt: Receipt) -> Outgoing:
        channel = ("centrifugo-channels", b"%d" % receipt.room)
        return Outgoing(receipt.message, receipt.frame(), [channel])

    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(config, file)
        file.flush()
        server = box.spawn(["env", *runtime, programs.centrifugo(), "--config", file.name])
        await _listening(server, port)
        async with open_feed(bootstrap, topic) as feed:
            used = [redis] if engine == "redis" else []
            yield Gateway(port, [server], greet, lambda sent: feed.prepare(map(record, sent)), used)


@asynccontextmanager
async def python_socketio(box: Sandbox) -> AsyncIterator[Gateway]:
    port, topic, bootstrap = free_port(), box.topic(PARTITIONS), box.stack.kafka.bootstrap
    server = box.spawn(peer_command("socketio_gateway", port, bootstrap, topic, SECRET))
    await _listening(server, port)

    def greet(room: int, seat: int) -> Greeting:
        hello = "40" + json.dumps({"token": token(room, seat, rooms=[room])})
        path = "/socket.io/?EIO=4&transport=websocket"
        return Greeting(room, path, client_frame(hello.encode()), b'40{"sid"')

    async with open_feed(bootstrap, topic) as feed:

        def prepare(receipts: Sequence[Receipt]) -> Send:
            return feed.prepare(Outgoing(receipt.room, receipt.frame()) for receipt in receipts)

        yield Gateway(port, [server], greet, prepare)


def _by_path(room: int, seat: int) -> Greeting:
    return Greeting(room, f"/sub/{room}")


class _Publisher(asyncio.Protocol):
    """A connection to publish on. Whatever the server answers is dropped."""

    def __init__(self) -> None:
        self.answered = asyncio.Event()

    def data_received(self, data: bytes) -> None:
        self.answered.set()

    @classmethod
    async def connect(cls, port: int, path: str) -> asyncio.Transport:
        transport, self = await asyncio.get_running_loop().create_connection(cls, HOST, port)
        transport.write(UPGRADE.format(path=path, port=port).encode())
        await asyncio.wait_for(self.answered.wait(), 60)
        return transport


@asynccontextmanager
async def nchan(box: Sandbox, root: Path) -> AsyncIterator[Gateway]:
    port = free_port()
    publishers: dict[int, asyncio.Transport] = {}

    def prepare(receipts: Sequence[Receipt]) -> Send:
        frames: dict[int, bytes] = {}
        for receipt in receipts:
            frames[receipt.room] = frames.get(receipt.room, b"") + client_frame(receipt.frame())

        async def send() -> None:
            for room, data in frames.items():
                if room not in publishers:
                    publishers[room] = await _Publisher.connect(port, f"/pub/{room}")
                publishers[room].write(data)

        return send

    with tempfile.TemporaryDirectory() as folder:
        config = NGINX.format(module=root / programs.NCHAN_MODULE, port=port)
        (Path(folder) / "nginx.conf").write_text(config)
        options = ["-p", folder, "-c", "nginx.conf", "-e", "stderr"]
        server = box.spawn([root / "usr" / "sbin" / "nginx", *options])
        await _listening(server, port)
        try:
            yield Gateway(port, [server], _by_path, prepare)
        finally:
            for publisher in publishers.values():
                publisher.abort()


@asynccontextmanager
async def bare_writes(box: Sandbox) -> AsyncIterator[Gateway]:
    port = free_port()
    server = box.spawn(peer_command("bare_writes", port))
    await _listening(server, port)
    publisher = await _Publisher.connect(port, "/pub")

    def prepare(receipts: Sequence[Receipt]) -> Send:
        lines = b"".join(b"%d %b\n" % (receipt.room, receipt.frame()) for receipt in receipts)

        async def send() -> None:
            publisher.write(lines)

        return send

    try:
        yield Gateway(port, [server], _by_path, prepare)
    finally:
        publisher.abort()


def also_shown(runtime: Sequence[str]) -> dict[str, Opener]:
    """The gateways that share the table with the peer, and set no target."""
    others: dict[str, Opener] = {
        "Centrifugo, memory engine": partial(centrifugo, runtime=runtime, engine="memory")
    }
    if root := programs.nchan():
        others["Nchan"] = partial(nchan, root=root)
    return others | {"python-socketio": python_socketio}
