"""The browser client: against the real gateways, and against a script for what they rarely do."""

import asyncio
import json
import time
import uuid
from pathlib import Path

import jwt
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from devstack.waiting import eventually
from examples.application import new_room, open_application
from tests.browser import open_page

CLIENT = Path(__file__).parent.parent / "examples" / "read-receipts.js"
START = """async (url) => {
    const { ReadReceipts } = await import("/read-receipts.js");
    window.events = [];
    window.client = new ReadReceipts(url, () => getToken());
    for (const type of ["read", "status", "error"]) {
        client.addEventListener(type, ({ detail }) => events.push({ type, ...detail }));
    }
}"""


@pytest.fixture
async def page():
    # The demo's policy would keep a page from reaching a gateway through a proxy.
    async with open_page(bypass_csp=True) as page:
        yield page


async def events(page, kind, *fields):
    return await page.evaluate(
        "([kind, fields]) => events.filter(e => e.type === kind)"
        ".map(e => fields.map(f => e[f]).join(' ').trim())",
        [kind, fields],
    )


async def until_events(page, kind, fields, wanted):
    async def seen():
        assert await events(page, kind, *fields.split()) == wanted
        return True

    await eventually(seen)


class Script:
    """A gateway that says only what the test tells it to."""

    def __init__(self):
        self.sockets = []
        self.frames = asyncio.Queue()
        self.pings = 0

    async def serve(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        self.sockets.append(socket)
        async for message in socket:
            if (frame := json.loads(message.data)) == {"type": "PING"}:
                self.pings += 1
            else:
                self.frames.put_nowait(frame)
        return socket

    async def hear(self):
        return await asyncio.wait_for(self.frames.get(), 60)

    async def say(self, kind, **fields):
        await self.sockets[-1].send_json({"type": kind, **fields})

    async def admit(self):
        auth = await self.hear()
        assert auth["type"] == "AUTH"
        await self.say("READY")
        return auth["token"]


@pytest.fixture
async def script(page):
    async def blank(request):
        return web.Response(text="<!doctype html>", content_type="text/html")

    async def client(request):
        return web.FileResponse(CLIENT)

    script = Script()
    app = web.Application()
    app.add_routes(
        [web.get("/", blank), web.get("/read-receipts.js", client), web.get("/ws", script.serve)]
    )
    async with TestServer(app, host="127.0.0.1") as server:
        await page.goto(str(server.make_url("/")))
        await page.evaluate("() => { let n = 0; window.getToken = () => `token-${++n}`; }")
        await page.evaluate(START, str(server.make_url("/ws").with_scheme("ws")))
        yield script
        await page.evaluate("client.close()")
        # A server that has begun to stop ignores a close frame, and waits a minute for it.
        await eventually(lambda: all(socket.closed for socket in script.sockets))


async def test_markers_only_rise_and_outlast_a_snapshot_that_lacks_them(page, script):
    await page.evaluate("client.subscribe(7)")
    await script.admit()
    assert await script.hear() == {"type": "SUBSCRIBE", "room_no": "7"}
    await script.say("READ", room_no=7, public_uuid="a", message_no=10)
    await script.say("READ", room_no=7, public_uuid="b", message_no=0)
    await script.say("READ", room_no=8, public_uuid="a", message_no=99)
    await script.say("SNAPSHOT", room_no=7, reads=[{"public_uuid": "a", "message_no": 9}])
    await script.say("SNAPSHOT", room_no=7, reads=[{"public_uuid": "a", "message_no": 11}])
    await until_events(page, "read", "room reader messageNo", ["7 a 10", "7 b 0", "7 a 11"])
    assert await page.evaluate("[...client.markers('7')].join(' ')") == "a,11 b,0"


async def test_a_number_that_may_have_lost_digits_is_refused(page, script):
    await script.admit()
    with pytest.raises(Exception, match="pass it as a string or a BigInt"):
        await page.evaluate("client.subscribe(2 ** 53)")


async def test_it_reconnects_with_a_new_token_and_only_the_rooms_it_still_has(page, script):
    await page.evaluate("[1, 2, 3].forEach(room => client.subscribe(room))")
    await script.admit()
    for _ in range(3):
        await script.hear()
    await page.evaluate("client.unsubscribe(1)")
    assert await script.hear() == {"type": "UNSUBSCRIBE", "room_no": "1"}
    await script.say("ERROR", code="FORBIDDEN", room_no=2, message="no")
    for turn, code in enumerate([1012, 1013, 4001], 2):
        await script.sockets[-1].close(code=code)
        assert await script.admit() == f"token-{turn}"
        assert await script.hear() == {"type": "SUBSCRIBE", "room_no": "3"}
    assert await events(page, "error", "code", "room") == ["FORBIDDEN 2"]


@pytest.mark.parametrize("code", [4401, 4403])
async def test_it_stays_closed_when_the_gateway_says_so(page, script, code):
    await script.admit()
    await page.clock.install()
    await script.sockets[-1].close(code=code)
    await until_events(page, "status", "status code", ["ready", f"closed {code}"])
    await page.clock.run_for(120_000)
    assert await page.evaluate("client.status") == "closed"
    await page.evaluate("client.connect()")
    assert await script.admit() == "token-2"


async def test_retries_back_off_with_jitter_while_no_token_can_be_had(page, script):
    await script.admit()
    await page.clock.install()
    await page.evaluate(
        """() => {
            window.tries = [];
            window.getToken = () => { tries.push(Date.now()); throw new Error("offline"); };
            client.close();
            client.connect();
        }"""
    )
    await page.clock.run_for(600_000)
    gaps = await page.evaluate("tries.slice(1).map((at, n) => at - tries[n])")
    assert gaps[0] < 5000 < max(gaps) < 35_000
    assert len(set(gaps[7:])) > 10
    assert set(await events(page, "error", "code")) == {"NO_TOKEN"}


async def test_a_link_that_stops_answering_is_replaced(page, script):
    await script.admit()
    await until_events(page, "status", "status", ["ready"])
    await page.clock.install()
    await page.evaluate("client.refresh()")
    assert await script.hear() == {"type": "AUTH", "token": "token-2"}
    await page.clock.run_for(16_000)
    assert await script.admit() == "token-3"
    assert len(script.sockets) == 2


async def stop_the_clock(page):
    """From here on, the page's time passes only when the test says so."""
    await page.clock.install()
    await page.clock.pause_at(time.time() + 3600)


async def test_a_quiet_link_is_asked_for_a_sign_of_life_and_a_dead_one_is_replaced(page, script):
    await script.admit()
    await until_events(page, "status", "status", ["ready"])
    await page.evaluate("client.close()")
    await stop_the_clock(page)
    lasting = jwt.encode({"iat": 0, "exp": 2**32}, "k" * 32)
    await page.evaluate("token => { window.getToken = () => token; }", lasting)
    await page.evaluate("client.subscribe(7), client.connect()")
    await script.admit()
    await script.hear()
    reads = []

    async def sign_of_life():
        reads.append(str(len(reads)))
        await script.say("READ", room_no=7, public_uuid="a", message_no=reads[-1])
        await until_events(page, "read", "messageNo", reads)

    for _ in range(3):
        await page.clock.run_for(24_000)
        await sign_of_life()
    await page.clock.run_for(39_000)
    await eventually(lambda: script.pings)
    await sign_of_life()
    await page.clock.run_for(39_000)
    assert await page.evaluate("client.status") == "ready"
    await page.clock.run_for(5000)
    await script.admit()
    assert await script.hear() == {"type": "SUBSCRIBE", "room_no": "7"}
    await eventually(lambda: script.pings == 2)
    assert len(script.sockets) == 3


async def test_a_device_whose_clock_is_a_day_ahead_renews_at_the_usual_pace(page, script):
    await script.admit()
    await until_events(page, "status", "status", ["ready"])
    yesterday = int(time.time()) - 86_400
    token = jwt.encode({"iat": yesterday, "exp": yesterday + 100, "sub": "회원?>"}, "k" * 32)
    await page.evaluate("client.close()")
    await stop_the_clock(page)
    await page.evaluate(
        "token => { window.asked = 0; window.getToken = () => (asked++, token); }", token
    )
    await page.evaluate("client.connect()")
    await script.admit()
    await until_events(page, "status", "status", ["ready", "closed", "connecting", "ready"])
    await page.clock.run_for(20_000)
    assert await page.evaluate("asked") == 1
    await page.clock.fast_forward(62_000)
    assert await page.evaluate("[asked, client.status]") == [2, "ready"]


@pytest.fixture
async def app(full_stack, page):
    await page.goto(full_stack.env["DEMO_URL"] + "/page.js")
    async with open_application(full_stack.env) as app:
        yield app


async def test_64_bit_ids_keep_every_digit(page, app):
    room, reader = 2**63 - new_room(), str(uuid.uuid4())
    await page.expose_function("getToken", lambda: app.token("watcher", room))
    await page.evaluate(START, app.gateways[0])
    await page.evaluate("room => client.subscribe(room)", str(room))
    wanted = []
    for message_no in (2**53 - 1, 2**53, 2**53 + 1):
        await app.post_message(room, message_no, reader)
        await app.mark_read(room, reader)
        wanted.append(f"{room} {message_no}")
        await until_events(page, "read", "room messageNo", wanted)


async def test_one_socket_outlives_its_tokens(page, app):
    room, reader, issued = new_room(), str(uuid.uuid4()), []

    def token(*rooms):
        issued.append(time.monotonic())
        return app.token("watcher", *rooms, seconds=8)

    await page.expose_function("getToken", lambda: token())
    await page.expose_function("getRoomToken", lambda: token(room))
    await page.evaluate(START, app.gateways[0])
    await page.evaluate("room => client.subscribe(room, () => getRoomToken())", room)
    await eventually(lambda: issued and issued[-1] - issued[0] > 9)
    await app.post_message(room, 1, reader)
    await app.mark_read(room, reader)
    await until_events(page, "read", "messageNo", ["1"])
    assert await events(page, "status", "status") == ["ready"]
    assert await events(page, "error", "code") == []


async def test_a_silently_dead_connection_is_replaced_and_what_it_lost_arrives(page, app, proxy):
    room, reader, link = new_room(), str(uuid.uuid4()), proxy(app.gateways[0])
    await stop_the_clock(page)
    await page.evaluate(
        "token => { window.getToken = () => token; }", app.token("watcher", room, seconds=86_400)
    )
    received = []
    page.on("websocket", lambda socket: socket.on("framereceived", lambda f: received.append(f)))
    await page.evaluate(START, link.url)
    await page.evaluate("room => client.subscribe(room)", room)
    await app.post_message(room, 1, reader)
    await app.mark_read(room, reader)
    await until_events(page, "read", "messageNo", ["1"])
    await page.clock.run_for(26_000)
    await eventually(lambda: '{"type":"PONG"}' in received)
    link.hang()
    await app.post_message(room, 2, reader)
    await app.mark_read(room, reader)
    await page.clock.run_for(60_000)
    assert (await events(page, "status", "status"))[:2] == ["ready", "waiting"]
    link.restore()
    await page.clock.resume()
    await until_events(page, "read", "messageNo", ["1", "2"])


async def test_a_read_made_while_its_gateway_was_down_arrives_afterwards(full_stack, page, app):
    room, reader = new_room(), str(uuid.uuid4())
    await page.expose_function("getToken", lambda: app.token("watcher", room))
    await page.evaluate(START, app.gateways[1])
    await page.evaluate("room => client.subscribe(room)", room)
    await until_events(page, "status", "status", ["ready"])
    replica = full_stack.replica("read-fanout", 2)
    replica.terminate()
    try:
        await app.post_message(room, 5, reader)
        await app.mark_read(room, reader)
    finally:
        replica.start().ready()
    await until_events(page, "read", "messageNo", ["5"])
