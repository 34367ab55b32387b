"""Tokens, origins, limits and closing, as a client meets them."""

import asyncio
import json
import random
import time

import pytest
from websockets.client import ClientProtocol
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.frames import Frame, Opcode
from websockets.uri import parse_uri

from devstack.service import run_command
from devstack.waiting import eventually

from .harness import ORIGIN, change, metric_reaches, new_room, token


@pytest.fixture(scope="module")
def strict(pair):
    limits = {"MAX_ROOMS_PER_SOCKET": 2, "MAX_FRAMES_PER_SECOND": 10, "MAX_SOCKETS": 3}
    replica = pair.start("gateway", PING_SECONDS=0.5, **limits).ready()
    yield replica
    replica.kill()


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("nonsense", 4401),
        ("", 4401),
        ("é" * 500, 4401),
        (token([7], secret="another secret, also long enough"), 4401),
        (token([7], exp=None), 4401),
        (token([7], sub=None), 4401),
        (token([7], exp=1), 4001),
    ],
    ids=["nonsense", "empty", "accents", "forged", "no exp", "no sub", "expired"],
)
async def test_a_bad_token_sees_nothing(pair, connect_to, text, code):
    client = await connect_to(pair.b)
    requests = [{"type": "AUTH", "token": text}, {"type": "SUBSCRIBE", "room_no": 7}]
    frames = (Frame(Opcode.TEXT, json.dumps(r).encode()).serialize(mask=True) for r in requests)
    client.socket.transport.write(b"".join(frames))
    with pytest.raises(ConnectionClosed) as closed:
        await client.receive()
    assert closed.value.rcvd.code == code


@pytest.mark.parametrize(
    "first", ['{"type":"SUBSCRIBE","room_no":7}', '{"type":"PING"}', "[", b"binary"]
)
async def test_the_first_frame_must_be_auth(pair, connect_to, first):
    client = await connect_to(pair.b)
    await client.socket.send(first)
    assert await client.close_code() == 4400


async def test_a_client_has_five_seconds_for_its_handshake_and_for_auth(pair, connect_to):
    started = time.monotonic()
    reader, writer = await asyncio.open_connection("127.0.0.1", pair.b.port)
    client = await connect_to(pair.b)
    assert await client.close_code() == 4002
    assert time.monotonic() - started > 4.9
    assert await reader.read() == b""
    writer.close()


@pytest.mark.parametrize("claim", [[], None, "*", 7, {"7": 1}, [True, 7.5, None, [7]]])
async def test_a_room_that_the_token_does_not_list_shows_nothing(pair, connect_to, claim):
    client = await connect_to(pair.b)
    await client.authenticate(token(claim))
    assert [await client.subscribe(room) for room in (7, 1)] == ["FORBIDDEN"] * 2


async def test_a_forbidden_room_stays_silent_beside_an_allowed_one(pair, watch):
    mine, theirs = new_room(), new_room()
    owner, client = await watch(pair.b, theirs), await watch(pair.b, mine)
    assert await client.subscribe(theirs) == "FORBIDDEN"
    await pair.settle(owner, theirs)
    await pair.settle(client, mine)
    assert client.reads == []


async def test_requests_may_follow_auth_without_waiting(pair, connect_to):
    rooms = [new_room() for _ in range(1000)]
    client = await connect_to(pair.b)
    await client.send("AUTH", token=token(rooms))
    for room in rooms:
        await client.send("SUBSCRIBE", room_no=str(room))
    assert await client.receive() == {"type": "READY"}
    await client.until(lambda: len(client.snapshots) == len(rooms))
    assert sorted(client.snapshots) == rooms


async def test_expiry_closes_the_socket_unless_it_is_refreshed(pair, watch):
    room, soon = new_room(), int(time.time()) + 4
    refreshed = await watch(pair.b, room, exp=soon)
    await refreshed.authenticate(token([room]))
    assert await (await watch(pair.b, room, exp=soon)).close_code() == 4001
    assert time.time() >= soon
    await pair.settle(refreshed, room)


async def test_a_refresh_ends_the_rooms_that_the_new_token_lacks(pair, watch):
    kept, lost = new_room(), new_room()
    client = await watch(pair.b, kept, lost)
    await client.authenticate(token([kept]))
    await pair.produce(change(lost, 1))
    await pair.settle(client, kept)
    assert (client.errors, client.reads) == ([("FORBIDDEN", lost)], [])


async def test_a_socket_cannot_change_its_member(pair, watch):
    client = await watch(pair.b)
    assert await client.subscribe(7, token=token([7], "another")) == "FORBIDDEN"
    await client.send("AUTH", token=token(member="another"))
    assert await client.close_code() == 4401


async def test_a_rooms_own_token_opens_that_room_until_it_expires(pair, watch):
    usual, extra, third = new_room(), new_room(), new_room()
    client = await watch(pair.b, usual)
    brief = token([extra, third], exp=int(time.time()) + 4)
    assert await client.subscribe(extra, token=brief) == {}
    assert await client.subscribe(third) == "FORBIDDEN"
    await client.authenticate(token([usual]))
    await pair.settle(client, extra)
    await client.until(lambda: ("TOKEN_EXPIRED", extra) in client.errors)
    await pair.produce(change(extra, 2))
    await pair.settle(client, usual)
    assert client.reads == []


async def test_origins_are_checked(pair, connect_to):
    await (await connect_to(pair.b, origin=ORIGIN)).authenticate(token())
    own = f"http://127.0.0.1:{pair.b.port}"
    await (await connect_to(pair.b, origin=own)).authenticate(token())
    for origin in (ORIGIN + ".example.org", ORIGIN.replace("https", "http"), "null", own[:-1]):
        with pytest.raises(InvalidStatus, match="403"):
            await connect_to(pair.b, origin=origin)


@pytest.mark.parametrize(
    ("request_bytes", "reply"),
    [
        (b"GET / HTTP/1.1\r\nHost: x\r\n\r\n", b"HTTP/1.1 404"),
        (b"GET /ws HTTP/1.1\r\nHost: x\r\n\r\n", b"HTTP/1.1 426"),
        (b"GET /ws HTTP/1.1\r\nHost: x\r\n\r\nno frame", b"HTTP/1.1 426"),
        (b"GET /ws HTTP/1.0\r\nHost: x\r\n\r\n", b"HTTP/1.1 505"),
        (b"\x16\x03\x01 not http\r\n\r\n", b""),
    ],
)
async def test_what_is_not_a_websocket_is_turned_away(pair, request_bytes, reply):
    reader, writer = await asyncio.open_connection("127.0.0.1", pair.b.port)
    writer.write(request_bytes)
    assert (await reader.read())[:12] == reply
    writer.close()


async def test_a_browser_with_many_cookies_gets_through_a_proxy(pair, connect_to):
    headers = {"cookie": "; ".join(f"c{n}={'x' * 3000}" for n in range(5)), "Content-Length": "0"}
    headers |= {"X-Forwarded-For": "192.0.2.1, 192.0.2.2", "X-Forwarded-Proto": "https"}
    client = await connect_to(pair.b, origin=ORIGIN.upper(), additional_headers=headers)
    await client.authenticate(token())


async def test_a_frame_may_begin_in_the_handshakes_packet(pair):
    auth = json.dumps({"type": "AUTH", "token": token()}).encode()
    frame = Frame(Opcode.TEXT, auth).serialize(mask=True)
    handshake = ClientProtocol(parse_uri(pair.b.url)).connect().serialize()
    reader, writer = await asyncio.open_connection("127.0.0.1", pair.b.port)
    writer.write(handshake + frame[:20])
    assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 101")
    writer.write(frame[20:])
    assert await reader.readexactly(18) == b'\x81\x10{"type":"READY"}'
    writer.close()


async def test_a_message_may_be_fragmented_but_not_too_large(pair, connect_to):
    client = await connect_to(pair.b)
    await client.socket.send(['{"type":"AUTH",', "", f'"token":"{token()}"}}'])
    assert await client.receive() == {"type": "READY"}
    await client.socket.send(" " * (64 * 1024 + 1))
    assert await client.close_code() == 1009


async def test_rooms_per_socket_are_limited(strict, connect_to):
    one, two, three = new_room(), new_room(), new_room()
    client = await connect_to(strict)
    await client.authenticate(token([one, two, three]))
    answers = [await client.subscribe(room) for room in (one, two, two, three)]
    assert answers == [{}, {}, {}, "TOO_MANY_ROOMS"]
    await client.send("UNSUBSCRIBE", room_no=one)
    assert await client.subscribe(three) == {}


@pytest.mark.parametrize("opcode", [Opcode.TEXT, Opcode.PING])
async def test_frame_rate_is_limited(strict, watch, opcode):
    client = await watch(strict)
    client.socket.transport.write(Frame(opcode, b"{}").serialize(mask=True) * 10_000)
    assert await client.close_code() == 4003


async def test_sockets_are_limited(strict, watch):
    await eventually(lambda: strict.metric("aftercommit_gateway_sockets") == 0)
    clients = [await watch(strict) for _ in range(3)]
    with pytest.raises(InvalidStatus, match="503"):
        await watch(strict)
    await clients[0].socket.close()
    await eventually(lambda: strict.metric("aftercommit_gateway_sockets") == 2)
    await watch(strict)


async def test_only_a_client_that_ignores_pings_is_closed(pair, strict, watch):
    await eventually(lambda: strict.metric("aftercommit_gateway_sockets") == 0)
    room = new_room()
    alive, dead = await watch(strict, room), await watch(strict)
    dead.socket.transport.pause_reading()
    await metric_reaches(strict, "aftercommit_gateway_closes_total", 1, code="1011")
    await pair.settle(alive, room)


async def test_a_ping_is_answered_once_and_in_its_turn(pair, watch):
    client = await watch(pair.b)
    await client.send("AUTH", token=token())
    await client.send("PING")
    await client.send("SUBSCRIBE", room_no=7)
    assert (await client.receive())["type"] == "READY"
    assert await client.receive() == {"type": "PONG"}
    assert (await client.receive())["code"] == "FORBIDDEN"


async def test_sigterm_closes_sockets_one_after_another(pair, watch):
    replica = pair.start("gateway").ready()
    clients = [await watch(replica) for _ in range(20)]

    async def closed_at(client):
        assert await client.close_code() == 1012
        return time.monotonic()

    code, *times = await asyncio.gather(
        asyncio.to_thread(replica.terminate), *map(closed_at, clients)
    )
    assert code == 0
    assert max(times) - min(times) > 0.5


async def test_fuzz_every_odd_request_is_answered_and_the_socket_lives(pair, watch):
    rng, room = random.Random(3), new_room()
    client = await watch(pair.b, room)
    odd = [None, True, -1, 1.5, 1e308, 2**64, "", "\0", "\ud800", "7" * 5000, [], {}, 3]
    requests = ["", "null", "[" * 60_000, '{"type":1}', '{"room_no":' + "9" * 9000 + "}"]
    for _ in range(500):
        request = {"type": rng.choice(["SUBSCRIBE", "subscribe", *odd]), "room_no": rng.choice(odd)}
        text = json.dumps(request | rng.choice([{}, {"token": rng.choice(odd)}]))
        requests.append(text[: rng.choice([None, None, rng.randrange(len(text))])])
    for request in requests:
        await client.socket.send(request)
        assert (await client.receive())["code"] in ("BAD_REQUEST", "FORBIDDEN"), request
    await pair.settle(client, room)


async def test_fuzz_damaged_frames_harm_only_their_own_socket(pair, watch):
    rng, room = random.Random(4), new_room()
    bystander = await watch(pair.b, room)
    subscribe = json.dumps({"type": "SUBSCRIBE", "room_no": room}).encode()
    for _ in range(200):
        client, data = await watch(pair.b, room), bytearray()
        for _ in range(rng.randrange(1, 6)):
            payload = rng.choice([subscribe, rng.randbytes(rng.randrange(8))])
            first = rng.choice([0x81, 0x81, 0x01, 0x00, 0x80, 0x88, 0x89, 0x8A, rng.randrange(256)])
            data += bytes([first, 0x80 | len(payload), 0, 0, 0, 0]) + payload
        data[rng.randrange(len(data))] ^= rng.choice([0, 0, rng.randrange(256)])
        client.socket.transport.write(data)
        client.socket.transport.write_eof()
        await client.socket.wait_closed()
    await pair.settle(bystander, room)
    await eventually(lambda: pair.b.metric("aftercommit_gateway_sockets") == 1)
    assert '"level": "error"' not in pair.b.logs


async def test_the_token_command_mints_a_token_that_opens_its_room(pair, connect_to):
    room = new_room()
    minted = run_command(f"aftercommit-read-fanout token ann --room {room}", pair.settings)
    client = await connect_to(pair.b)
    await client.authenticate(minted.stdout.strip())
    assert await client.subscribe(room) == {}


def test_check_names_what_is_wrong(pair, proxy):
    assert run_command("aftercommit-read-fanout check", pair.settings).returncode == 0
    down = proxy(pair.settings["REDIS_URL"])
    down.cut()
    failed = run_command("aftercommit-read-fanout check", pair.settings | {"REDIS_URL": down.url})
    assert failed.returncode == 1
    assert "FAILED   redis" in failed.stdout
