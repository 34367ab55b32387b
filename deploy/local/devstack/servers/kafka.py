"""One Apache Kafka node in KRaft mode, with a plain listener and a SASL_SSL one."""

import base64
import socket
import struct
import uuid
from collections.abc import Sequence
from pathlib import Path

from devstack.folders import remove
from devstack.ports import HOST
from devstack.server import Server
from devstack.servers import certificates
from devstack.servers.java import java, write_properties

SCRAM_MECHANISMS = ("SCRAM-SHA-256", "SCRAM-SHA-512")
_SCRAM_LOGIN = "org.apache.kafka.common.security.scram.ScramLoginModule required;"

# Length, then ApiVersions (key 18) version 0, a correlation id and no client id.
_API_VERSIONS_REQUEST = struct.pack(">ihhih", 10, 18, 0, 1, -1)


class Kafka(Server):
    scram_user = "aftercommit"

    @property
    def bootstrap(self) -> str:
        return f"{HOST}:{self.port}"

    @property
    def secure_bootstrap(self) -> str:
        """The listener that wants TLS (see `ca_file`) and SCRAM."""
        return f"{HOST}:{self.memory.port('secure')}"

    @property
    def scram_password(self) -> str:
        return self.memory.secret("scram")

    @property
    def ca_file(self) -> Path:
        return self.folder / "ca.pem"

    def prepare(self) -> Sequence[str | Path]:
        keystore = self.folder / "broker.pem"
        if not keystore.exists():
            certificates.issue(self.ca_file, keystore)
        config = write_properties(self.folder / "server.properties", self._properties(keystore))
        if not (self.data / "meta.properties").exists():
            remove(self.data)
            cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
            users = [
                f"--add-scram={mechanism}=[name={self.scram_user},password={self.scram_password}]"
                for mechanism in SCRAM_MECHANISMS
            ]
            storage = java("kafka.tools.StorageTool", 256)
            self.initialise([*storage, "format", f"--cluster-id={cluster}", "-c", config, *users])
        return [*java("kafka.Kafka", 1024), config]

    def answers(self) -> bool:
        # The broker serves requests only once it has recovered its logs and been unfenced.
        try:
            with socket.create_connection((HOST, self.port), timeout=5) as connection:
                connection.sendall(_API_VERSIONS_REQUEST)
                return bool(connection.recv(65536))
        except OSError:
            return False

    def _properties(self, keystore: Path) -> dict[str, object]:
        controller = f"{HOST}:{self.memory.port('controller')}"
        clients = f"PLAINTEXT://{self.bootstrap},SASL_SSL://{self.secure_bootstrap}"
        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{clients},CONTROLLER://{controller}",
            "advertised.listeners": clients,
            "listener.security.protocol.map": (
                "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT"
            ),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "sasl.enabled.mechanisms": ",".join(SCRAM_MECHANISMS),
            **{
                f"listener.name.sasl_ssl.{mechanism.lower()}.sasl.jaas.config": _SCRAM_LOGIN
                for mechanism in SCRAM_MECHANISMS
            },
            "log.dirs": self.data,
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 2,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            # Lets a test see a killed consumer replaced within seconds.
            "group.min.session.timeout.ms": 1000,
            "log.cleaner.dedupe.buffer.size": 16 * 2**20,
        }
