"""One `member.withdrawn` record, across the whole suite."""

import asyncio
import contextlib
import json
import time

import aiohttp
import pytest
from websockets import ConnectionClosed
from websockets.asyncio.client import connect

from devstack.waiting import eventually
from examples.application import new_room, open_application
from examples.demo.pushes import got
from examples.demo.receipts import watching
from examples.documents import Documents, Rejected, picture
from examples.meeting import Meeting

WITHDRAWN = 4403


@pytest.fixture
async def app(full_stack):
    async with open_application(full_stack.env) as app:
        yield app


async def with_images(app, member):
    documents, png = Documents(app, member.id), picture("red")
    doc = await documents.create("Mine")
    request = await documents.save(doc)
    await documents.confirm(doc, request, await documents.upload(doc, png), png)
    await documents.upload(doc, png, "DOC_CONTENT")
    return documents


async def close_code(socket):
    with contextlib.suppress(ConnectionClosed):
        async with asyncio.timeout(60):
            async for _ in socket:
                pass
    return socket.close_code


async def readers(app, url, room):
    async with watching(url, app.token("onlooker", room), room) as (_, snapshot):
        return {read["public_uuid"] for read in snapshot["reads"]}


async def refused_by_gateway(url, token):
    async with connect(url, proxy=None) as socket:
        await socket.send(json.dumps({"type": "AUTH", "token": token}))
        return await close_code(socket) == WITHDRAWN


async def test_one_event_closes_sockets_stops_pushes_and_erases_images(app):
    meeting, room = Meeting(), new_room()
    ana, ben, _ = meeting.members
    await app.command(*meeting.joins())
    welcome = meeting.welcome(time.time())
    await app.command(meeting.schedule(welcome))
    anas, bens = [await with_images(app, member) for member in (ana, ben)]
    for member in (ana, ben):
        await app.post_message(room, 1, member.id)
        await app.mark_read(room, member.id)

    async def readers_are(*members):
        return await readers(app, app.gateways[0], room) == {member.id for member in members}

    await eventually(lambda: readers_are(ana, ben))
    await eventually(lambda: got(app, ben) == [welcome.id])
    assert len(bens.stored_keys()) >= 2

    async with contextlib.AsyncExitStack() as stack:

        async def socket_of(member, url):
            socket, _ = await stack.enter_async_context(
                watching(url, app.token(member.id, room), room)
            )
            return socket

        bens_sockets = [await socket_of(ben, url) for url in app.gateways]
        anas_socket = await socket_of(ana, app.gateways[0])
        plan = meeting.plan(time.time() + 4, seconds_apart=0)
        await app.command(*map(meeting.schedule, plan))

        await app.withdraw(ben.id)

        assert [await close_code(socket) for socket in bens_sockets] == [WITHDRAWN, WITHDRAWN]
        await app.post_message(room, 2, ana.id)
        await app.mark_read(room, ana.id)
        async with asyncio.timeout(60):
            while json.loads(await anas_socket.recv()).get("message_no") != 2:
                pass
    await eventually(lambda: readers_are(ana))

    await eventually(lambda: all(push.id in app.results for push in plan))
    statuses = [app.results[push.id]["status"] for push in plan]
    assert statuses == ["DONE", "DISMISSED", "DONE", "DONE"]
    assert (got(app, ben), len(got(app, ana))) == ([welcome.id], 4)
    assert app.phones.topics(ben.phone) == []

    await eventually(lambda: not bens.stored_keys())
    with pytest.raises(Rejected, match="401 LOGIN_REQUIRED"):
        await bens.call("GET", "/document")
    assert await anas.listed_thumbnail() == picture("red")


async def test_replicas_that_start_afterwards_hold_to_it(full_stack, app, request):
    meeting, room = Meeting(), new_room()
    ana, ben, _ = meeting.members
    await app.command(*meeting.joins())
    await eventually(lambda: app.phones.topics(ben.phone))
    bens, token = await with_images(app, ben), app.token(ben.id, room)

    # With the first scheduler down, the reminder falls due while the event is still in Kafka.
    first_scheduler = full_stack.replica("scheduler", 1)
    request.addfinalizer(lambda: first_scheduler.start().ready())
    first_scheduler.terminate()
    plan = meeting.plan(time.time() + 2, seconds_apart=0)
    await app.command(*map(meeting.schedule, plan))
    await app.withdraw(ben.id)
    await eventually(lambda: not bens.stored_keys() and time.time() > plan[0].due)

    late = [full_stack.replica(name, 9) for name in ("read-fanout", "thumbnail", "scheduler")]
    for replica in late:
        request.addfinalizer(replica.terminate)
        replica.start()
    for replica in late:
        await asyncio.to_thread(replica.ready)

    gateway = full_stack.wiring.url("read-fanout-9", scheme="ws") + "/ws"
    assert await refused_by_gateway(gateway, token)

    async def listing_status(token):
        url = full_stack.wiring.url("thumbnail-9") + "/api/document"
        async with aiohttp.request("GET", url, headers={"Authorization": f"Bearer {token}"}) as r:
            return r.status

    assert await listing_status(token) == 401

    await eventually(lambda: all(push.id in app.results for push in plan))
    assert app.results[plan[1].id]["status"] == "DISMISSED"
    assert (got(app, ben), len(got(app, ana))) == ([], 3)

    # Ben may come back: only what predates the event is gone.
    returned = app.token(ben.id, room)
    assert await listing_status(returned) == 200
    async with watching(gateway, returned, room) as (_, snapshot):
        assert snapshot["room_no"] == room
