"""How the whole system's parts find each other: each one's settings, and the env file."""

from pathlib import Path

from devstack.buckets import Bucket
from devstack.memory import Memory
from devstack.ports import HOST
from devstack.provision import APP_DATABASE, CDC_TOPIC, SERVICES_DATABASE
from devstack.service import variables
from devstack.stack import Stack

REPLICAS = {"read-fanout": 2, "scheduler": 1, "thumbnail": 1, "outbox-worker": 1}
BUCKET = "aftercommit"


class Wiring:
    """Reading an address fixes its port, so all of this is known before anything runs."""

    def __init__(self, folder: Path, stack: Stack) -> None:
        self.processes = folder / "services"
        self.fcm_credentials = self.processes / "fcm" / "service-account.json"
        self._stack = stack

    def memory(self, process: str) -> Memory:
        return Memory(self.processes / process)

    def url(self, process: str, port: str = "main", scheme: str = "http") -> str:
        return f"{scheme}://{HOST}:{self.memory(process).port(port)}"

    @property
    def bucket(self) -> Bucket:
        return self._stack.s3.bucket(BUCKET)

    @property
    def origins(self) -> list[str]:
        """The demo page, under both of its names."""
        return [self.url("page"), self.url("page").replace(HOST, "localhost")]

    @property
    def jwt_secret(self) -> str:
        return self.memory("page").secret("jwt")

    def service_env(self, service: str) -> dict[str, str]:
        """The variables that all replicas of a service share: everything but their ports."""
        stack = self._stack
        public = {"JWT_SECRET": self.jwt_secret, "ALLOWED_ORIGINS": self.origins}
        own: dict[str, dict[str, object]] = {
            "read-fanout": {"REDIS_URL": stack.redis.url, "CDC_TOPIC": CDC_TOPIC, **public},
            "scheduler": {"FCM_CREDENTIALS": self.fcm_credentials, "FCM_ENDPOINT": self.url("fcm")},
            "thumbnail": {"S3_BUCKET": BUCKET, **self.bucket.settings, **public},
            "outbox-worker": {
                "S3_ALLOW": f"{BUCKET}/users/",
                "MONGO_URL": stack.mongo.url,
                "MONGO_ALLOW": "app.blocks",
                **self.bucket.settings,
            },
        }
        settings = {"KAFKA_BOOTSTRAP": stack.kafka.bootstrap, **own[service]}
        if service != "read-fanout":
            role = service.replace("-", "_")
            settings["DATABASE_URL"] = stack.postgres.url(SERVICES_DATABASE, role)
        return variables(settings)

    def env(self) -> dict[str, str]:
        """What an application needs to use the system."""
        stack = self._stack
        gateways = (self.url(name, scheme="ws") for name in replica_names("read-fanout"))
        ops_urls = {
            f"{service.upper().replace('-', '_')}_OPS_URLS": ",".join(
                self.url(name, "ops") for name in replica_names(service)
            )
            for service in REPLICAS
        }
        return {
            "KAFKA_BOOTSTRAP": stack.kafka.bootstrap,
            "CDC_TOPIC": CDC_TOPIC,
            "APP_DATABASE_URL": stack.postgres.url(APP_DATABASE, "app"),
            "JWT_SECRET": self.jwt_secret,
            "GATEWAY_URLS": ",".join(f"{url}/ws" for url in gateways),
            "THUMBNAIL_URL": self.url("thumbnail-1"),
            "S3_BUCKET": BUCKET,
            **self.bucket.settings,
            "MONGO_URL": stack.mongo.url,
            "FCM_FAKE_URL": self.url("fcm"),
            "DEMO_URL": self.url("page"),
            "REDIS_URL": stack.redis.url,
            "CONNECT_URL": stack.connect.url,
            **ops_urls,
        }


def replica_names(service: str) -> list[str]:
    return [f"{service}-{number}" for number in range(1, REPLICAS[service] + 1)]
