"""What went into a run and what came out of it, as plain values. Times are Unix seconds."""

from typing import Literal

from msgspec import Struct

Markers = dict[int, dict[str, int]]
"""Room to reader to the highest message read."""


class Fault(Struct):
    kind: str
    target: str
    """A replica such as `scheduler-1`, a service, a server, a topic, or `fcm`."""
    started: float
    ended: float | None = None


class Outage(Struct):
    """For all of this time, these replicas could not use this dependency."""

    dependency: str
    replicas: list[str]
    started: float
    ended: float


class Sample(Struct, gc=False):
    """What one replica said of itself."""

    replica: str
    at: float
    ready: bool
    up: tuple[str, ...]
    """The dependencies that its metrics call up."""
    alarms: tuple[str, ...]
    """The gauges that say that it is behind, paused or without a dependency."""
    resident_bytes: int
    pauses: int = 0
    """How many batches it has put back since it started."""


class Exit(Struct):
    replica: str
    at: float
    code: int | None
    asked: bool


class Frame(Struct, array_like=True, gc=False):
    room: int
    snapshot: bool
    reads: tuple[tuple[str, int], ...]


class Connection(Struct):
    """One socket, on which each room was subscribed once."""

    gateway: str
    frames: list[Frame] = []
    closed_at: float | None = None
    close_code: int | None = None


class Client(Struct):
    name: str
    rooms: list[int]
    connections: list[Connection] = []


class Knock(Struct, gc=False):
    """A try to get in with a token from before a withdrawal, which got a clear answer."""

    door: Literal["gateway", "thumbnail"]
    started: float
    ended: float
    admitted: bool


class Leaver(Struct):
    """A member who has withdrawn."""

    member: str
    socket_open: bool = True
    knocks: list[Knock] = []


class Message(Struct, gc=False):
    send_at: float
    devices: tuple[str, ...]
    """Who must get it, unless it is dismissed."""
    leaver: tuple[str, float] | None = None
    """The device of a member who left its group, and when Kafka acknowledged that."""
    dismissed_at: float | None = None
    """When Kafka acknowledged a command that dismisses it."""


class Push(Struct, gc=False):
    at: float
    devices: tuple[str, ...]


class Result(Struct, gc=False):
    at: float
    status: str
    reason: str | None


class Document(Struct):
    thumbnail: str | None = None
    """The key last confirmed."""
    images: list[str] = []
    deleted: bool = False


class Letter(Struct):
    """A record on the dead-letter topic of `service`."""

    service: str
    key: str
    cause: str


class Excess(Struct):
    """An input past a stated limit, and how it was met."""

    what: str
    expected: str
    answer: str
    seconds: float


class Ending(Struct):
    """The state of things, read while the load was at rest."""

    replicas: dict[str, Sample | None] = {}
    snapshots: dict[str, Markers] = {}
    """What a new subscription gets, by gateway."""
    listed: dict[str, str | None] = {}
    """The key of each listed document's thumbnail."""
    objects: set[str] = set()
    blocks: set[str] = set()


class History(Struct):
    events: int = 0
    """Acknowledged records, rows and API calls."""
    faults: list[Fault] = []
    outages: list[Outage] = []
    samples: list[Sample] = []
    exits: list[Exit] = []
    soak: tuple[float, float] | None = None

    markers: Markers = {}
    clients: list[Client] = []
    leavers: list[Leaver] = []

    messages: dict[str, Message] = {}
    pushes: dict[str, list[Push]] = {}
    results: dict[str, list[Result]] = {}

    documents: dict[str, Document] = {}
    vanished: list[str] = []
    """Keys that were not found while they were a current thumbnail."""
    api_answers: dict[str, int] = {}
    """How often the API gave each `operation status`."""
    kept_objects: set[str] = set()
    """Objects and blocks that no valid request named."""
    kept_blocks: set[str] = set()
    delete_requests: dict[str, str] = {}
    """The status that each request id is owed."""
    delete_results: dict[str, list[Result]] = {}

    bad_records: dict[str, tuple[str, ...]] = {}
    """The services that must dead-letter the record with each key."""
    letters: list[Letter] = []
    excesses: list[Excess] = []

    ending: Ending | None = None
    obstacle: str | None = None
    """Why the load could not finish, or the ending could not be read."""
