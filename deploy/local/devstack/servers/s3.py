"""SeaweedFS as the S3 server."""

import json
import signal
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from botocore.exceptions import BotoCoreError, ClientError

from devstack import tools, web
from devstack.buckets import Bucket
from devstack.folders import write_private
from devstack.ports import HOST
from devstack.server import Server


class S3(Server):
    access_key = "aftercommit"
    # With clients connected it lingers for half a minute, though nothing is left to write.
    stop_seconds = 3

    @property
    def endpoint(self) -> str:
        return f"http://{HOST}:{self.port}"

    @property
    def secret_key(self) -> str:
        return self.memory.secret("s3")

    def bucket(self, name: str) -> Bucket:
        return Bucket(self.endpoint, self.access_key, self.secret_key, name)

    def prepare(self) -> Sequence[str | Path]:
        self.data.mkdir(exist_ok=True)
        identity = {
            "name": self.access_key,
            "credentials": [{"accessKey": self.access_key, "secretKey": self.secret_key}],
            "actions": ["Admin", "Read", "Write", "List", "Tagging"],
        }
        config = write_private(self.folder / "s3.json", json.dumps({"identities": [identity]}))
        options = {
            "dir": self.data,
            "ip": HOST,
            "ip.bind": HOST,
            "s3.ip.bind": HOST,
            "s3.config": config,
            "s3.port": self.port,
            "s3.port.grpc": self.memory.port("s3-grpc"),
            "s3.port.iceberg": 0,
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 2000,  # Each bucket takes volumes of its own. They start empty.
            "volume.preStopSeconds": 0,
            "volume.minFreeSpace": "100MiB",
        }
        for part in ("master", "volume", "filer"):
            options[f"{part}.port"] = self.memory.port(part)
            options[f"{part}.port.grpc"] = self.memory.port(f"{part}-grpc")
        weed = tools.environment("seaweedfs") / "bin" / "weed"
        flags = [f"-{name}={value}" for name, value in options.items()]
        return [weed, "-logtostderr", "server", "-filer", "-s3", *flags]

    def end(self, number: int = signal.SIGTERM, patience_seconds: float = 30) -> None:
        """Also remove the Unix sockets that it opens beside its ports, and leaves behind."""
        sockets = [
            Path(str(connection.laddr))
            for process in self.family()
            for connection in process.net_connections("unix")
            if str(connection.laddr).endswith(".sock")
        ]
        super().end(number, patience_seconds)
        for socket in sockets:
            socket.unlink(missing_ok=True)

    def environment(self) -> dict[str, str]:
        return {**super().environment(), "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}

    def answers(self) -> bool:
        # S3 answers before the volume server has joined, when nothing can be stored yet.
        master = f"http://{HOST}:{self.memory.port('master')}"
        if not (web.is_ok(f"{self.endpoint}/status") and web.is_ok(f"{master}/dir/assign")):
            return False
        # Its first write can drop an inner connection, which fails the writes beside it with 500.
        probe = self.bucket("launcher-probe")
        with suppress(BotoCoreError, ClientError), closing(probe.client()) as client:
            probe.create()
            client.put_object(Bucket=probe.bucket, Key="probe", Body=b"probe")
            return True
        return False
