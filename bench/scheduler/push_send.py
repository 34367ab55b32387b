"""Each push goes to one device of the FCM stand-in, without TLS on either side. Aftercommit's CPU
covers all of it: reading the command from Kafka, checking and storing it, waiting for intake,
claiming, sending, and publishing the result to Kafka. PostgreSQL's is shown and not counted. The
peer is a process that only builds messages and calls firebase-admin: `send_each_async` over
HTTP/2 (through a front that passes requests on to the stand-in, and is not counted) or `send_each`.
The better one counts, and each runs at the batch size that did best in a short trial."""

import signal
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.cpu import CpuMeter
from bench.harness import OURS, Bench, Comparison, Figures, Incomplete, peer_command
from bench.scheduler.deployment import Deployment, StandIn, until
from devstack import Sandbox, web
from devstack.ports import HOST, free_port
from devstack.waiting import wait_until

RATE = "pushes per CPU-second"
BATCH_SIZES = (10, 50, 500)


class Peer:
    def __init__(self, box: Sandbox, fcm: StandIn, call: str, url: str, folder: Path) -> None:
        self._fcm = fcm
        self._order = folder / call
        self._rounds = 0
        self._process = box.spawn(
            peer_command("firebase_sender", call, fcm.credentials, url, self._order)
        )

    async def run(self, pushes: int, batch_size: int) -> Figures:
        await until(lambda: "ready" in self._process.logs)
        self._order.write_text(f"{pushes} {batch_size}")
        self._rounds += 1
        with CpuMeter(sender=[self._process]) as cpu:
            self._process.send_signal(signal.SIGUSR1)
            await until(
                lambda: (
                    self._process.logs.count("sent") == self._rounds or not self._process.running
                ),
                0.05,
            )
        if (arrived := self._fcm.count()) != pushes:
            raise Incomplete(f"{arrived} of the peer's {pushes} pushes came")
        self._fcm.reset()
        return {RATE: pushes / cpu.total(), "pushes a second": pushes / cpu.wall_seconds}

    async def best_batch_size(self, pushes: int) -> int:
        await self.run(50, 50)
        rates = {size: (await self.run(pushes, size))[RATE] for size in BATCH_SIZES}
        return max(rates, key=rates.__getitem__)


async def measure(bench: Bench) -> Comparison:
    with TemporaryDirectory() as name, bench.sandbox() as box:
        folder, port = Path(name), free_port()
        fcm = StandIn(box, folder)
        box.spawn(peer_command("firebase_http2_front", port, fcm.url))
        front = f"http://{HOST}:{port}"
        peers = {
            "send_each_async, HTTP/2": Peer(box, fcm, "send_each_async", front, folder),
            "send_each": Peer(box, fcm, "send_each", fcm.url, folder),
        }
        ours = Deployment(box, fcm)
        await ours.register_members()
        wait_until(lambda: web.is_ok(f"{front}/_count"))
        await _ours(bench, ours, 1000)

        contenders = {OURS: partial(_ours, bench, ours, bench.size(20_000, 3000))}
        for label, peer in peers.items():
            size = await peer.best_batch_size(bench.size(500, 100))
            contenders[f"{label}, {size} a call"] = partial(peer.run, bench.size(1500, 500), size)
        table = await bench.alternate(contenders)
    best = max(figures[RATE] for label, figures in table.items() if label != OURS)
    return Comparison(table[OURS][RATE], best, table)


async def _ours(bench: Bench, ours: Deployment, pushes: int) -> Figures:
    commands = [ours.message() for _ in range(pushes)]
    before = ours.settled("results")
    with CpuMeter(service=[ours.service], postgres=[bench.stack.postgres]) as cpu:
        await ours.send(commands)
        await ours.until_settled("results", before + pushes)
    ours.arrivals(pushes)
    return {
        RATE: pushes / cpu.total("service"),
        "pushes a second": pushes / cpu.wall_seconds,
        "PostgreSQL µs a push": cpu.seconds["postgres"] / pushes * 1e6,
    }
