"""Debezium connectors on a Kafka Connect at a given address."""

import json
from collections.abc import Mapping
from typing import Any

from devstack import web
from devstack.console import StackError
from devstack.folders import DEFINITIONS
from devstack.waiting import wait_until


class Connector:
    def __init__(self, connect_url: str, name: str) -> None:
        self.name = name
        self._url = f"{connect_url}/connectors/{name}"

    def register(self, kind: str, overrides: Mapping[str, object]) -> None:
        """Apply connectors/<kind>.json. A connector that has these settings keeps running."""
        shipped = json.loads((DEFINITIONS / "connectors" / f"{kind}.json").read_text())
        config = {key: str(value) for key, value in {**shipped, **overrides}.items()}
        if web.client().get(f"{self._url}/config").json() != {**config, "name": self.name}:
            self._call("PUT", "/config", json=config)
        else:
            self._call("POST", "/restart?includeTasks=true&onlyFailed=true")

    def running(self) -> bool:
        """Raises, with Debezium's reason, if the connector has failed."""
        status = web.client().get(f"{self._url}/status").json()
        tasks = status.get("tasks", [])
        for part in (status.get("connector", {}), *tasks):
            if part.get("state") == "FAILED":
                raise StackError(f"{part['trace'][:3000]}\nThe connector {self.name} failed.")
        return any(task["state"] == "RUNNING" for task in tasks)

    def wait_until_capturing(self, timeout: float = 180) -> None:
        """Return once the connector has a position in the log: no later commit can be missed."""

        def capturing() -> bool:
            if not self.running():
                return False
            offsets = web.client().get(f"{self._url}/offsets").json().get("offsets", [])
            return any(not entry["offset"].get("snapshot") for entry in offsets)

        wait_until(capturing, timeout)

    def delete(self) -> None:
        self._call("DELETE", "")

    def _call(self, method: str, path: str, **request: Any) -> None:
        def accepted() -> bool:
            reply = web.client().request(method, self._url + path, **request)
            if reply.is_error and reply.status_code != 409:  # 409: the workers are rebalancing.
                raise StackError(f"Kafka Connect refused {self.name}: {reply.text}")
            return reply.is_success

        wait_until(accepted)
