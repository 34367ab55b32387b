"""Which faults a run injects, in which order. The same seed gives the same plan."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple, TypeVar

from chaos.broker import CONSUMERS
from chaos.deployment import LEASE_SECONDS, LINKS, SERVICES

T = TypeVar("T")


class Step(NamedTuple):
    kind: str
    target: str
    seconds: float = 1
    """How long it lasts at least."""
    link: str = ""
    """The dependency that a `hang` or a `cut` takes from a replica."""
    calm_seconds: float = 1
    """The time before it in which its lane does nothing."""


class Round(NamedTuple):
    """Lanes of faults run side by side under load. Then the system must come to rest."""

    name: str
    lanes: Sequence[Sequence[Step]] = ()
    events: int = 0
    """The load goes on until the round has had this many events, and this many seconds."""
    seconds: float = 0


_PAST_THE_LEASE = LEASE_SECONDS + 2
_FCM = ["fcm-errors", "fcm-throttle", "fcm-timeout", "fcm-drop", "fcm-revoke", "fcm-flaky"]
_SERVERS = ["kafka", "connect", "postgres", "redis", "s3", "mongodb"]
_BAD_RECORDS = ["malformed", "oversized", "nested"]
_STORMS = 5

_ROLL = Round(
    "rolling restart", [[Step("roll", f"{name}-{n}") for n in (1, 2)] for name in SERVICES]
)
_LIMITS = Round("limits", [[Step("excess", "limits")]])
_AIMED = Round(
    "aimed crashes",
    [
        [Step("crash-in-batch", "scheduler", 2), Step("outlive-lease", "scheduler")],
        *([Step("crash-in-batch", name, 2)] for name in SERVICES if name != "scheduler"),
    ],
)


def full(rng: Random) -> list[Round]:
    services = {name: _service_faults(name, rng) for name in SERVICES}
    servers = _server_faults(rng)
    fcm = (Step(kind, "fcm", rng.uniform(2, 7), "", rng.uniform(4, 9)) for kind in _deal(_FCM, rng))
    data = _data_faults(rng)
    replays = dict(zip(SERVICES, rng.sample(range(1, _STORMS), len(SERVICES)), strict=True))
    storms = []
    for number in range(_STORMS):
        lanes = [_take(servers, 3), _take(fcm, 6), _take(data, 10)]
        for name in SERVICES:
            # A replay repairs losses, so it comes only when the last round has been checked.
            replay = [Step("replay", name)] if replays[name] == number else []
            lanes.append(replay + _take(services[name], 6))
        storms.append(Round(f"storm {number + 1}", lanes, events=1_000_000 // _STORMS))
    return [_AIMED, *storms[:2], _ROLL, *storms[2:], _ROLL, _LIMITS]


def short(rng: Random) -> list[Round]:
    def one(service: str) -> str:
        return f"{service}-{rng.choice((1, 2))}"

    bad = [Step(rng.choice(_BAD_RECORDS), topic) for topic in CONSUMERS]
    lanes = [
        [Step("hang", one("read-fanout"), 2, "redis"), Step("kill", one("read-fanout"))],
        [Step("freeze", one("scheduler"), _PAST_THE_LEASE), Step("kill", one("scheduler"))],
        [Step("cut", one("thumbnail"), 2, "s3"), Step("add-replica", "thumbnail")],
        [Step("kill", one("outbox-worker")), Step("replay", "outbox-worker")],
        [Step("restart", "postgres", calm_seconds=4), Step("empty", "redis")],
        [Step(kind, "fcm", 2) for kind in rng.sample(_FCM, 3)],
        [*bad, Step("add-partition", rng.choice(list(CONSUMERS)))],
    ]
    return [Round("storm", lanes, events=20_000), _ROLL, _LIMITS]


def aimed(rng: Random) -> list[Round]:
    return [_AIMED]


def soak(rng: Random) -> list[Round]:
    return [Round("soak", seconds=600), _LIMITS]


PLANS = {plan.__name__: plan for plan in (full, short, aimed, soak)}


def _service_faults(service: str, rng: Random) -> Iterator[Step]:
    kinds = [(kind, "") for kind in ("kill", "kill", "term", "freeze", "add-replica")]
    kinds += [(kind, link) for kind in ("hang", "cut") for link in LINKS[service]]
    for kind, link in _deal(kinds, rng):
        target = service if kind == "add-replica" else f"{service}-{rng.choice((1, 2))}"
        seconds = rng.uniform(0, 4) + (_PAST_THE_LEASE if kind == "freeze" else 0)
        yield Step(kind, target, seconds, link, rng.uniform(1, 5))


def _server_faults(rng: Random) -> Iterator[Step]:
    kinds = [(kind, server) for kind in ("kill", "restart") for server in _SERVERS]
    kinds += [("freeze", "kafka"), ("freeze", "s3"), ("empty", "redis")]
    for kind, server in _deal(kinds, rng):
        # A hang that outlasts several leases is what would wear out a row's attempts.
        seconds = 5 * LEASE_SECONDS if kind == "freeze" else rng.uniform(1, 8)
        yield Step(kind, server, seconds, "", rng.uniform(6, 12))


def _data_faults(rng: Random) -> Iterator[Step]:
    kinds = [(kind, topic) for kind in (*_BAD_RECORDS, "add-partition") for topic in CONSUMERS]
    for kind, target in _deal([*kinds, ("empty", "redis")], rng):
        yield Step(kind, target, calm_seconds=rng.uniform(4, 10))


def _deal(cards: Sequence[T], rng: Random) -> Iterator[T]:
    """In random order, and none again before all have come."""
    while True:
        yield from rng.sample(cards, len(cards))


def _take(steps: Iterator[Step], count: int) -> list[Step]:
    return [next(steps) for _ in range(count)]
