"""A backlog of Debezium rows over 12 partitions, for 10,000 rooms of 50 picked at random. The
figures are rows per CPU-second, Redis included, and the ratio is that of the form in which it is
worst. Aftercommit raises the markers and publishes them. The agent, on uvloop, does one `SET NX` a
row and publishes nothing; it gets a twentieth of the rows.
"""

import random
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from itertools import count

from bench.cpu import CpuMeter
from bench.fanout.crowd import Crowd
from bench.fanout.feed import PARTITIONS, Feed, Outgoing, open_feed
from bench.fanout.gateways import READ_FANOUT, greet, settings
from bench.fanout.traffic import Receipt, batch_in, change_event, member
from bench.harness import OURS, Bench, Comparison, Figures, Incomplete, peer_command
from devstack.ports import free_port
from devstack.process import Process
from devstack.service import Service
from devstack.waiting import eventually

AGENT = "Faust agent"
ROOMS, ROOM_SIZE = 10_000, 50
ROOMS_CHECKED = 200
FORMS = {
    "1-row updates": (1, False),
    "1-row, with schema": (1, True),
    "100-row updates": (100, False),
    "100-row, with schema": (100, True),
}

Update = Sequence[Receipt]
"""The rows that one UPDATE marked read: one room, one reader and one `batch_in`."""


class Updates:
    def __init__(self) -> None:
        self.highest: dict[int, dict[str, int]] = defaultdict(dict)
        self._random = random.Random(1)
        self._messages = count(1)

    def make(self, rows: int, per_update: int = 1) -> list[Update]:
        rooms = self._random.choices(range(1, ROOMS + 1), k=rows // per_update)
        return [self.in_room(room, per_update) for room in rooms]

    def in_room(self, room: int, rows: int = 1) -> Update:
        reader = member(room, self._random.randrange(ROOM_SIZE))
        update = [Receipt(room, next(self._messages), reader) for _ in range(rows)]
        self.highest[room][reader] = update[-1].message
        return update


def records(updates: Sequence[Update], with_schema: bool = False) -> list[Outgoing]:
    return [
        Outgoing(row.room, change_event(row, update[0].message, with_schema=with_schema))
        for update in updates
        for row in update
    ]


async def rows_counted(services: Sequence[Service], rows: int) -> None:
    """Wait until the replicas report this many rows stored, since their start."""

    def counted() -> float:
        return sum(service.metric("aftercommit_cdc_rows_total") for service in services)

    await eventually(lambda: counted() >= rows, timeout=300)
    if counted() != rows:
        raise Incomplete(f"{counted():,.0f} rows were counted, and {rows:,} sent")


async def _each_form(
    feed: Feed,
    updates: Updates,
    rows: int,
    processes: Sequence[Process],
    stored: Callable[[Sequence[Update]], Awaitable[None]],
) -> Figures:
    warm_up = updates.make(100 * PARTITIONS)
    await feed.prepare(records(warm_up))()
    await stored(warm_up)
    figures = {}
    for form, (per_update, with_schema) in FORMS.items():
        # A last one-row update on every partition shows when all before it is done.
        backlog = updates.make(rows, per_update)
        backlog += [updates.in_room(room) for room in range(1, PARTITIONS + 1)]
        send = feed.prepare(records(backlog, with_schema))
        with CpuMeter(all=processes) as cpu:
            await send()
            await stored(backlog)
        figures[form] = sum(map(len, backlog)) / cpu.total()
    return figures


async def _ours(bench: Bench) -> Figures:
    updates, sent = Updates(), 0
    with bench.sandbox() as box:
        env, port = settings(box), free_port()
        service = box.spawn(READ_FANOUT, env | {"PORT": port}).ready()

        async def stored(backlog: Sequence[Update]) -> None:
            nonlocal sent
            sent += sum(map(len, backlog))
            await rows_counted([service], sent)

        async with open_feed(bench.stack.kafka.bootstrap, str(env["CDC_TOPIC"])) as feed:
            processes = [service, bench.stack.redis]
            figures = await _each_form(feed, updates, bench.size(80_000, 2000), processes, stored)
        with Crowd(port) as crowd:
            for client in await crowd.join(greet(n + 1, 0) for n in range(ROOMS_CHECKED)):
                if client.snapshot() != updates.highest[client.room]:
                    raise Incomplete(f"the snapshot of room {client.room} is wrong")
    return figures


async def _agent(bench: Bench) -> Figures:
    redis, updates, sent = bench.stack.redis, Updates(), list[str]()
    with bench.sandbox() as box:
        env = settings(box)
        topic = str(env["CDC_TOPIC"])
        agent = box.spawn(peer_command("faust_agent", "--loop", "uvloop", "worker"), env)

        async def stored(backlog: Sequence[Update]) -> None:
            last_keys = {}
            for row, *_ in backlog:
                sent.append(f"{topic}:{row.room}:{row.reader}:{batch_in(row.message)}")
                last_keys[row.room % PARTITIONS] = sent[-1]
            wanted = last_keys.values()
            await eventually(lambda: redis.command("EXISTS", *wanted) == len(wanted), timeout=300)

        async with open_feed(bench.stack.kafka.bootstrap, topic) as feed:
            figures = await _each_form(feed, updates, bench.size(4000, 200), [agent, redis], stored)
        if (found := redis.command("DEL", *sent)) != len(sent):
            raise Incomplete(f"the agent set {found:,} of {len(sent):,} keys")
    return figures


async def measure(bench: Bench) -> Comparison:
    table = await bench.alternate({OURS: partial(_ours, bench), AGENT: partial(_agent, bench)})
    ratios = table["ratio"] = {form: table[OURS][form] / table[AGENT][form] for form in FORMS}
    worst = min(ratios, key=ratios.__getitem__)
    return Comparison(table[OURS][worst], table[AGENT][worst], table)
