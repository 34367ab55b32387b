import asyncio

import httpx
import pytest

from aftercommit_common.errors import Outage
from aftercommit_common.runtime import Runtime
from aftercommit_common.settings import ServiceSettings
from devstack.ports import free_port
from devstack.waiting import eventually


class Settings(ServiceSettings):
    service = "test"


@pytest.fixture
def runtime():
    return Runtime(Settings(kafka_bootstrap="unused:1", ops_port=free_port(), drain_seconds=0.2))


async def get(runtime, path):
    async with httpx.AsyncClient() as client:
        return await client.get(f"http://127.0.0.1:{runtime.settings.ops_port}{path}")


@pytest.mark.parametrize("error", [None, RuntimeError("bug"), asyncio.CancelledError()])
async def test_loop_that_ends_early_ends_the_service(runtime, error):
    async def loop():
        if error:
            raise error

    async def wire(runtime):
        runtime.spawn("loop", loop())

    assert await runtime.run(wire) is False


async def test_work_drains_before_background_loops_and_resources_end(runtime):
    order = []

    async def work():
        await runtime.stopping.wait()
        await asyncio.sleep(0)
        order.append("work")

    async def background():
        try:
            runtime.stopping.set()
            await asyncio.Future()
        finally:
            order.append("background")

    async def close():
        order.append("resource")

    async def wire(runtime):
        runtime.on_close(close)
        runtime.spawn("work", work())
        runtime.background("background", background())

    assert await runtime.run(wire) is True
    assert order == ["work", "background", "resource"]


async def test_loop_that_ignores_the_drain_is_cut_off_and_the_exit_says_so(runtime):
    async def wire(runtime):
        runtime.spawn("stuck", asyncio.Event().wait())
        runtime.stopping.set()

    assert await runtime.run(wire) is False


async def test_outage_fails_readiness_with_its_cause_and_never_liveness(runtime):
    healed = asyncio.Event()

    async def probe():
        if not healed.is_set():
            raise Outage("redis", "connection refused")

    async def wire(runtime):
        runtime.watch("redis", probe)

    async def problems_are(problems):
        reply = await get(runtime, "/readyz")
        assert (reply.json()["problems"], reply.status_code) == (problems, 503 if problems else 200)
        return True

    running = asyncio.create_task(runtime.run(wire))
    await eventually(lambda: runtime.problems() == {"redis": "connection refused"})
    await problems_are({"redis": "connection refused"})
    assert (await get(runtime, "/livez")).status_code == 200
    assert 'dependency_up{dependency="redis"} 0.0' in (await get(runtime, "/metrics")).text
    healed.set()
    await eventually(lambda: problems_are({}))
    runtime.stopping.set()
    assert await running is True


async def test_outage_is_excused_only_after_everything_has_worked_once(runtime):
    async def wire(runtime):
        runtime.report("kafka", "wrong password")

    async def status(path="/readyz?despite=kafka,s3"):
        return (await get(runtime, path)).status_code

    running = asyncio.create_task(runtime.run(wire))
    await eventually(lambda: runtime.problems() == {"kafka": "wrong password"})
    assert await status() == 503
    runtime.report("kafka", None)
    runtime.report("kafka", "connection refused")
    assert (await status(), await status("/readyz")) == (200, 503)
    runtime.report("postgres", "connection refused")
    assert await status() == 503
    runtime.stopping.set()
    assert await running
