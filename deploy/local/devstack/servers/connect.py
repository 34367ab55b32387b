"""Kafka Connect with Debezium. Its connectors and offsets live in Kafka, and survive a restart."""

from collections.abc import Sequence
from pathlib import Path

from devstack import tools, web
from devstack.ports import HOST
from devstack.server import Server
from devstack.servers.java import java, write_properties
from devstack.servers.kafka import Kafka

PLUGINS = ("debezium-postgres", "debezium-mysql")


class Connect(Server):
    def __init__(self, folder: Path, kafka: Kafka) -> None:
        super().__init__(folder)
        self._kafka = kafka

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    def prepare(self) -> Sequence[str | Path]:
        # Connect takes each folder inside plugin.path for one plugin.
        plugins = self.folder / "plugins"
        plugins.mkdir(exist_ok=True)
        for name in PLUGINS:
            (plugins / name).unlink(missing_ok=True)
            (plugins / name).symlink_to(tools.jars(name))
        properties: dict[str, object] = {
            "bootstrap.servers": self._kafka.start().bootstrap,
            "group.id": "connect",
            "listeners": self.url,
            "rest.advertised.host.name": HOST,
            "plugin.path": plugins,
            "plugin.discovery": "service_load",
            "key.converter": "org.apache.kafka.connect.json.JsonConverter",
            "value.converter": "org.apache.kafka.connect.json.JsonConverter",
            "offset.flush.interval.ms": 1000,
            "offset.storage.partitions": 1,
            "status.storage.partitions": 1,
            # By default a worker that died has five minutes to return before its tasks run again.
            "scheduled.rebalance.max.delay.ms": 0,
        }
        for store in ("config", "offset", "status"):
            properties[f"{store}.storage.topic"] = f"connect.{store}"
            properties[f"{store}.storage.replication.factor"] = 1
        config = write_properties(self.folder / "worker.properties", properties)
        return [*java("org.apache.kafka.connect.cli.ConnectDistributed", 768), config]

    def answers(self) -> bool:
        return web.is_ok(f"{self.url}/health")
