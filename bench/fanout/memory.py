"""The growth of resident memory from 100 subscribed sockets to 10,100, in rooms of 50, after each
socket has had a receipt. Redis's growth is added for the gateways that use it. The kernel's
socket buffers are the same for all, and are left out.
"""

from functools import partial

from bench.cpu import memory_bytes
from bench.fanout import rivals
from bench.fanout.delivery import Load, deliver_round, seated
from bench.fanout.gateways import Gateway, Opener, aftercommit
from bench.fanout.traffic import Readers
from bench.harness import OURS, Bench, Comparison, Figures

PER_SOCKET, BEFORE = "KiB per socket", "server MiB before"
GO_RUNTIME = ("GOMAXPROCS=1", "GOGC=25")
FIRST = Load(rooms=2, room_size=50)


async def _run(bench: Bench, opener: Opener) -> Figures:
    def used(gateway: Gateway) -> tuple[int, int]:
        # Redis keeps the pages that earlier runs freed, so its own count is the one that moves.
        redis = bench.stack.redis.command("INFO", "memory")["used_memory"] if gateway.redis else 0
        return memory_bytes(gateway.processes), redis

    load = Load(FIRST.rooms + bench.size(200, 20), FIRST.room_size)
    readers = Readers(load.room_size)
    async with seated(bench, opener, FIRST, readers) as (gateway, crowd):
        before = used(gateway)
        added = await crowd.join(
            gateway.greetings(load.room_numbers[FIRST.rooms :], load.room_size)
        )
        await deliver_round(gateway, crowd, readers, load)
        after = used(gateway)
    server, redis = after[0] - before[0], max(after[1] - before[1], 0)
    return {
        PER_SOCKET: (server + redis) / len(added) / 1024,
        "of which Redis": redis / len(added) / 1024,
        BEFORE: before[0] / 2**20,
        "server MiB after": after[0] / 2**20,
    }


async def measure(bench: Bench) -> Comparison:
    openers: dict[str, Opener] = {
        OURS: aftercommit,
        rivals.CENTRIFUGO: partial(rivals.centrifugo, runtime=GO_RUNTIME),
        **rivals.also_shown(GO_RUNTIME),
    }
    table = await bench.alternate({name: partial(_run, bench, o) for name, o in openers.items()})
    return Comparison(table[OURS][PER_SOCKET], table[rivals.CENTRIFUGO][PER_SOCKET], table)
