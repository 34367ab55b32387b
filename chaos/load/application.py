"""What every part of the load shares: its clients of the system, and its tokens."""

import time
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from random import Random
from typing import Any

import aiohttp
import jwt

from chaos.broker import Broker
from chaos.deployment import SPARE, Deployment, Replica
from chaos.history import History


def new_id(rng: Random) -> str:
    return str(uuid.UUID(int=rng.getrandbits(128), version=4))


@dataclass(frozen=True)
class Application:
    deployment: Deployment
    history: History
    broker: Broker
    http: aiohttp.ClientSession

    def token(self, member: str, rooms: Iterable[int] = ()) -> str:
        now = int(time.time())
        claims: dict[str, Any] = {"sub": member, "iat": now, "exp": now + 86_400, "rooms": [*rooms]}
        return jwt.encode(claims, self.deployment.env["JWT_SECRET"], "HS256")

    def any_replica(self, service: str, rng: Random) -> Replica:
        """As a load balancer that is slow to notice a stopped replica would choose."""
        spare = self.deployment.replica(service, SPARE)
        return self.deployment.replica(service, rng.randint(1, SPARE - (not spare.running)))
