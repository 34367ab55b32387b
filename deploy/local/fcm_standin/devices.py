"""Which device would have got what. No I/O."""

import time
from collections import defaultdict
from typing import NamedTuple

import msgspec


class Send(NamedTuple):
    at: float
    message: bytes
    devices: tuple[str, ...]


class Devices:
    """Any token is a live device until it is unregistered. Everything is kept in memory."""

    def __init__(self) -> None:
        self.sends: list[Send] = []
        self.unregistered: set[str] = set()
        self.subscribers: defaultdict[str, set[str]] = defaultdict(set)
        self._inboxes: defaultdict[str, list[bytes]] = defaultdict(list)

    def deliver(self, message: bytes, device: str | None, topic: str | None) -> int:
        """Deliver to the device, or to the topic's subscribers of this moment. Return a serial."""
        devices = (device,) if device else tuple(self.subscribers.get(topic or "", ()))
        for each in devices:
            self._inboxes[each].append(message)
        self.sends.append(Send(time.time(), message, devices))
        return len(self.sends)

    def unregister(self, device: str) -> None:
        self.unregistered.add(device)
        for subscribers in self.subscribers.values():
            subscribers.discard(device)

    def inbox(self, device: str) -> list[msgspec.Raw]:
        return [msgspec.Raw(message) for message in self._inboxes.get(device, ())]

    def topics(self, device: str) -> list[str]:
        return sorted(topic for topic, devices in self.subscribers.items() if device in devices)
