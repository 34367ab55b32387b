"""One worker process drains 50,000 rows with a handler that does nothing. It is already running
when they are committed, and the clock stops when the database shows that all are finished. Both
sides use logged tables and synchronous commit, on uvloop. The outbox has its default settings.
PgQueuer has asyncpg, its statistics turned off, and whichever of three batch sizes is fastest.
"""

import asyncio
from functools import partial
from importlib.resources import files

import psycopg
from pgqueuer import PsycopgDriver, Queries

from aftercommit_common.database import Connection
from bench.cpu import CpuMeter
from bench.harness import OURS, Bench, Comparison, Figures, Incomplete, peer_command
from devstack.waiting import eventually

RATE = "rows per second"
BATCH_SIZES = (200, 1000, 5000)
PAYLOAD = "convert_to(md5(n::text), 'UTF8')"


async def measure(bench: Bench) -> Comparison:
    rows = bench.size(50_000, 5_000)
    peers = {f"PgQueuer, batch {size}": partial(_drain, bench, rows, size) for size in BATCH_SIZES}
    table = await bench.alternate({OURS: partial(_drain, bench, rows, None), **peers})
    return Comparison(table[OURS][RATE], max(table[peer][RATE] for peer in peers), table)


async def _drain(bench: Bench, rows: int, peer_batch_size: int | None) -> Figures:
    with bench.sandbox() as box:
        url = box.database()
        async with await psycopg.AsyncConnection.connect(url, autocommit=True) as connection:
            fill, pending, finished = await (_pgqueuer if peer_batch_size else _ours)(connection)

            async def value(query: str) -> object:
                return (await (await connection.execute(query, prepare=False)).fetchall())[0][0]

            async def drained() -> bool:
                return not await value(pending)

            await connection.execute(fill, [1])
            command = peer_command("outbox_drain", peer_batch_size or "ours")
            worker = box.spawn(command, {"DATABASE_URL": url})
            await eventually(drained)
            async with connection.transaction():
                await connection.execute(fill, [rows])
                await connection.execute("ANALYZE")
            with CpuMeter(worker=[worker], postgres=[bench.stack.postgres]) as cpu:
                async with asyncio.timeout(300):
                    while not await drained():
                        await asyncio.sleep(0.02)
            if (count := await value(finished)) != rows + 1:
                raise Incomplete(f"{count} of {rows + 1} rows were finished")
    return {
        RATE: rows / cpu.wall_seconds,
        "worker CPU µs per row": cpu.seconds["worker"] / rows * 1e6,
        "PostgreSQL CPU µs per row": cpu.seconds["postgres"] / rows * 1e6,
    }


async def _ours(connection: Connection) -> tuple[str, str, str]:
    """Make the tables. Give the SQL to fill them, find a pending row and count finished ones."""
    for script in sorted((files("aftercommit_common.outbox") / "migrations").iterdir(), key=str):
        await connection.execute(script.read_text())
    await connection.execute("CREATE TABLE tasks (payload bytea); SELECT make_outbox('tasks')")
    return (
        f"INSERT INTO tasks (payload) SELECT {PAYLOAD} FROM generate_series(1, %s::int) n",
        """SELECT coalesce(
            (SELECT id FROM tasks WHERE status = 'OPEN' ORDER BY due_at LIMIT 1),
            (SELECT id FROM tasks WHERE status = 'PROCESSING' ORDER BY lease_until LIMIT 1))""",
        "SELECT count(*) FROM tasks WHERE status = 'DONE'",
    )


async def _pgqueuer(connection: Connection) -> tuple[str, str, str]:
    await Queries(PsycopgDriver(connection)).install()
    return (
        f"""INSERT INTO pgqueuer (priority, entrypoint, status, payload)
            SELECT 0, 'nothing', 'queued', {PAYLOAD} FROM generate_series(1, %s::int) n""",
        "SELECT max(id) FROM pgqueuer",
        "SELECT count(*) FROM pgqueuer_log WHERE status = 'successful'",
    )
