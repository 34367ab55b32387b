"""Carries out the steps of a plan. Each fault undoes itself before it returns."""

import asyncio
import signal
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import redis

from chaos.checker.operations import NOTICE_SECONDS, claims_up
from chaos.deployment import LINKS, SPARE, Replica
from chaos.history import Fault, Outage
from chaos.load import bad_records, excesses
from chaos.load.application import Application, new_id
from chaos.load.messages import device_of
from chaos.load.workload import Workload
from chaos.monitor import Monitor
from chaos.observer import Observer
from chaos.plan import Step
from chaos.retrying import persist
from devstack.process import Process
from devstack.server import Server
from devstack.system import READY_SECONDS
from devstack.waiting import eventually
from fcm_standin.control import Control

_BOOT_SECONDS = 10
"""How long a lane waits for a replica to be ready. Another lane's outage may keep it unready."""


class Faults:
    def __init__(
        self, app: Application, load: Workload, monitor: Monitor, observer: Observer
    ) -> None:
        self._app = app
        self._deployment = app.deployment
        self._load = load
        self._monitor = monitor
        self._observer = observer
        self._rng = load.fork()
        self._fcm = fcm = Control(app.deployment.env["FCM_FAKE_URL"])
        stack = app.deployment.stack
        self._servers: dict[str, Server] = {**stack.servers, "mongodb": stack.mongo}
        self._kinds: dict[str, Callable[[Step], Awaitable[None]]] = {
            "kill": self._end,
            "term": self._end,
            "restart": self._end,
            "roll": self._roll,
            "freeze": self._freeze,
            "hang": self._break_link,
            "cut": self._break_link,
            "add-replica": self._add_replica,
            "replay": self._replay,
            "crash-in-batch": self._crash_in_batch,
            "outlive-lease": self._outlive_lease,
            "empty": self._empty_redis,
            "add-partition": lambda step: app.broker.add_partition(step.target),
            "excess": lambda _: excesses.send_all(app, load.browsers[0], self._rng),
            **dict.fromkeys(bad_records.KINDS, self._send_bad_records),
            "fcm-errors": partial(self._upset_fcm, fcm.fail),
            "fcm-flaky": partial(self._upset_fcm, partial(fcm.fail, 500, times=20)),
            "fcm-throttle": partial(self._upset_fcm, fcm.throttle),
            "fcm-timeout": partial(self._upset_fcm, partial(fcm.hang, accept=True)),
            "fcm-drop": partial(self._upset_fcm, partial(fcm.drop, accept=True, times=20)),
            "fcm-revoke": partial(self._upset_fcm, fcm.revoke_access_tokens),
        }

    async def run(self, lane: Sequence[Step]) -> None:
        for step in lane:
            await asyncio.sleep(step.calm_seconds)
            target = f"{step.target}/{step.link}" if step.link else step.target
            fault = Fault(step.kind, target, time.time())
            self._app.history.faults.append(fault)
            await self._kinds[step.kind](step)
            fault.ended = time.time()

    async def _end(self, step: Step) -> None:
        if server := self._servers.get(step.target):
            await asyncio.to_thread(server.kill if step.kind == "kill" else server.stop)
            await self._outage(step.target, self._users_of(step.target), step.seconds)
            await asyncio.to_thread(server.start)
        else:
            replica = self._replica(step)
            await replica.stop(signal.SIGKILL if step.kind == "kill" else signal.SIGTERM)
            await asyncio.sleep(step.seconds)
            await self._start([replica])

    async def _roll(self, step: Step) -> None:
        await self._replica(step).stop()
        await self._start([self._replica(step)], READY_SECONDS)

    async def _freeze(self, step: Step) -> None:
        if server := self._servers.get(step.target):
            with _frozen(server):
                await self._outage(step.target, self._users_of(step.target), step.seconds)
        else:
            with _frozen(self._replica(step).process):
                await asyncio.sleep(step.seconds)

    async def _break_link(self, step: Step) -> None:
        replica = self._replica(step)
        link = replica.links[step.link]
        await asyncio.to_thread(link.hang if step.kind == "hang" else link.cut)
        await self._outage(step.link, [replica], step.seconds)
        await asyncio.to_thread(link.restore)

    async def _add_replica(self, step: Step) -> None:
        spare = self._deployment.replica(step.target, SPARE)
        await self._start([spare])
        await asyncio.sleep(step.seconds)
        await spare.stop()

    async def _replay(self, step: Step) -> None:
        replicas = self._deployment.running(step.target)
        await asyncio.gather(*(replica.stop() for replica in replicas))
        await self._app.broker.rewind(step.target)
        await self._start(replicas)

    async def _crash_in_batch(self, step: Step) -> None:
        """Kill every replica while it holds records whose effects it cannot write."""
        replicas = self._deployment.running(step.target)

        async def pauses() -> int:
            samples = await asyncio.gather(*map(self._monitor.sample, replicas))
            return sum(sample.pauses for sample in samples if sample)

        async def put_a_batch_back() -> bool:
            return await pauses() > earlier

        with _cut_off(replicas):
            await asyncio.sleep(step.seconds)  # A batch that the cut catches may have been written.
            earlier = await pauses()
            with suppress(TimeoutError):  # Other lanes' faults may keep all records from it.
                await eventually(put_a_batch_back, 30)
            await asyncio.gather(*(replica.stop(signal.SIGKILL) for replica in replicas))
        await self._start(replicas, READY_SECONDS)

    async def _outlive_lease(self, step: Step) -> None:
        """A sender comes back with "sent" after another has taken its message and finished it."""
        messages, history = self._load.messages, self._app.history
        member, name = await messages.register(new_id(self._rng)), new_id(self._rng)
        device, replicas = device_of(member), self._deployment.running(step.target)
        spare = self._deployment.replica(step.target, SPARE)

        async def has_result() -> bool:
            await self._observer.read_outputs()
            return name in history.results

        await asyncio.to_thread(self._fcm.hang, accept=True, target=device, times=1)
        await messages.schedule([name], time.time(), (device,), member_id=member)
        with ExitStack() as undo, suppress(TimeoutError):  # The checker tells what did not come.
            undo.callback(self._fcm.heal)
            await eventually(partial(asyncio.to_thread, self._fcm.inbox, device))
            undo.enter_context(_cut_off(replicas))
            await asyncio.to_thread(self._fcm.heal)
            await asyncio.sleep(step.seconds)
            for replica in replicas:
                undo.enter_context(_frozen(replica.process))
            await messages.cancel(name)
            await self._start([spare], READY_SECONDS)
            await eventually(has_result)
        for replica in replicas:
            await self._monitor.until_ready(replica, READY_SECONDS)
        await spare.stop()

    async def _empty_redis(self, step: Step) -> None:
        flush = partial(asyncio.to_thread, self._deployment.stack.redis.command, "FLUSHALL")
        await persist(flush, redis.RedisError)

    async def _send_bad_records(self, step: Step) -> None:
        await bad_records.send(self._app, step.target, bad_records.KINDS[step.kind])

    async def _upset_fcm(self, begin: Callable[[], None], step: Step) -> None:
        await asyncio.to_thread(begin)
        lasting = step.kind in ("fcm-errors", "fcm-timeout")
        await self._outage("fcm", self._users_of("fcm") if lasting else [], step.seconds)
        await asyncio.to_thread(self._fcm.heal)

    async def _outage(self, dependency: str, replicas: list[Replica], seconds: float) -> None:
        """Wait `seconds`, and until the replicas admit to the outage or are too late for that."""
        started = time.time()
        await asyncio.sleep(seconds)
        for replica in replicas:
            await self._monitor.until(
                replica,
                lambda sample: sample is None or not claims_up(sample, dependency),
                started + NOTICE_SECONDS + 3 - time.time(),
            )
        names = [replica.name for replica in replicas]
        self._app.history.outages.append(Outage(dependency, names, started, time.time()))

    async def _start(self, replicas: list[Replica], seconds: float = _BOOT_SECONDS) -> None:
        for replica in replicas:
            replica.start()
        await asyncio.gather(*(self._monitor.until_ready(one, seconds) for one in replicas))

    def _replica(self, step: Step) -> Replica:
        service, _, number = step.target.rpartition("-")
        return self._deployment.replica(service, int(number))

    def _users_of(self, dependency: str) -> list[Replica]:
        return [
            replica
            for replica in self._deployment.replicas
            if dependency in ("kafka", *LINKS[replica.service])
            or (dependency, replica.service) == ("fcm", "scheduler")
        ]


@contextmanager
def _frozen(process: Process) -> Iterator[None]:
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


@contextmanager
def _cut_off(replicas: list[Replica]) -> Iterator[None]:
    links = [link for replica in replicas for link in replica.links.values()]
    for link in links:
        link.cut()
    try:
        yield
    finally:
        for link in links:
            link.restore()
