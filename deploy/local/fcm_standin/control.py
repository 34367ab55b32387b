"""A blocking client for the stand-in's `/_…` routes."""

import json
from collections import Counter
from typing import Any
from urllib.parse import quote
from urllib.request import ProxyHandler, Request, build_opener


class Control:
    """Inspects and steers the stand-in at `url`.

    A fault lasts until `heal`. Each takes these filters: `on` (send, subscribe, unsubscribe or
    token; by default all but token), `target` (a device or a topic) and `times`.
    """

    def __init__(self, url: str) -> None:
        self.url = url
        self._opener = build_opener(ProxyHandler({}))

    def inbox(self, device: str) -> list[dict[str, Any]]:
        """The messages that the device got, directly or by topic, oldest first."""
        return list(self._call("GET", f"/_inbox/{quote(device, safe='')}"))

    def sends(self, after: int = 0) -> list[dict[str, Any]]:
        """`at`, `message` and `devices` of each accepted send but the first `after`."""
        return list(self._call("GET", f"/_sends?after={after}"))

    def count(self) -> int:
        return int(self._call("GET", "/_count"))

    def requests(self) -> Counter[str]:
        """Attempts by operation, failed ones included. Probes count as `validate`."""
        return Counter(self._call("GET", "/_requests"))

    def subscribers(self, topic: str) -> list[str]:
        return list(self._call("GET", f"/_subscribers/{quote(topic, safe='')}"))

    def topics(self, device: str) -> list[str]:
        return list(self._call("GET", f"/_topics/{quote(device, safe='')}"))

    def unregister(self, device: str) -> None:
        """As if the app had been uninstalled."""
        self._call("PUT", f"/_unregistered/{quote(device, safe='')}")

    def revoke_access_tokens(self) -> None:
        self._call("DELETE", "/_tokens")

    def fail(self, status: int = 503, **fault: Any) -> None:
        """Answer with an error. `code`, `message` and `retry_after` shape it."""
        self._call("POST", "/_faults", {"status": status, **fault})

    def throttle(self, retry_after: int | None = 1, **fault: Any) -> None:
        """Answer 429 for the project's quota, or with a `target` for that recipient's."""
        if fault.get("target"):
            fault.setdefault("message", "Device or topic quota exceeded.")
        self.fail(429, retry_after=retry_after, **fault)

    def hang(self, accept: bool = False, seconds: float | None = None, **fault: Any) -> None:
        """Withhold the answer. It is a success if the request was accepted first, else 503."""
        self.fail(kind="hang", accept=accept, seconds=seconds, **fault)

    def drop(self, accept: bool = False, **fault: Any) -> None:
        """Close the connection without an answer."""
        self.fail(kind="drop", accept=accept, **fault)

    def heal(self) -> None:
        self._call("DELETE", "/_faults")

    def reset(self) -> None:
        """Forget faults, devices, subscriptions and sends."""
        self._call("DELETE", "/_state")

    def _call(self, method: str, path: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        request = Request(self.url + path, data, method=method)
        with self._opener.open(request, timeout=60) as response:
            return json.load(response)
