"""What an application's own backend would do for the page: SQL, Kafka records and tokens.

The page itself talks to the gateways, the thumbnail service and S3. Every call here is a POST
with no body, and can name only the demo's own members and rooms.
"""

import asyncio
import secrets
import time
import uuid
from dataclasses import dataclass, field

from aiohttp import web

from examples.application import Application, new_room
from examples.meeting import Meeting, Push

EDITOR_PREFIX = "demo-editor-"
_VISITS_KEPT = 200


@dataclass
class Visit:
    room: int = field(default_factory=new_room)
    users: list[str] = field(default_factory=lambda: [str(uuid.uuid4()) for _ in range(2)])
    last_message_no: int = 0
    meeting: Meeting = field(default_factory=Meeting)
    plan: list[Push] = field(default_factory=list)
    withdrawn: set[str] = field(default_factory=set)


class Backend:
    app: Application

    def __init__(self) -> None:
        self._visits: dict[str, Visit] = {}

    def routes(self) -> list[web.RouteDef]:
        visit = "/api/visits/{visit}"
        return [
            web.post("/api/visits", self._begin),
            web.post("/api/editor/{browser:[0-9a-f-]{36}}/token", self._editor_token),
            web.post(visit + "/chat/{user:[01]}/token", self._chat_token),
            web.post(visit + "/chat/{user:[01]}/send", self._send),
            web.post(visit + "/chat/{user:[01]}/read", self._read),
            web.post(visit + "/meeting/start", self._start_meeting),
            web.post(visit + "/meeting/state", self._meeting_state),
            web.post(visit + "/meeting/withdraw/{member:[012]}", self._withdraw),
        ]

    async def _begin(self, request: web.Request) -> web.Response:
        if len(self._visits) >= _VISITS_KEPT:
            del self._visits[next(iter(self._visits))]
        name = secrets.token_urlsafe()
        visit = self._visits[name] = Visit()
        return web.json_response(
            {
                "id": name,
                "room": visit.room,
                "users": visit.users,
                "gateways": self.app.gateways,
                "thumbnailUrl": self.app.env["THUMBNAIL_URL"],
            }
        )

    def _visit(self, request: web.Request) -> Visit:
        if visit := self._visits.get(request.match_info["visit"]):
            return visit
        raise web.HTTPNotFound(text="This visit is over. Reload the page.")

    async def _editor_token(self, request: web.Request) -> web.Response:
        return web.json_response(self.app.token(EDITOR_PREFIX + request.match_info["browser"]))

    async def _chat_token(self, request: web.Request) -> web.Response:
        visit = self._visit(request)
        user = visit.users[int(request.match_info["user"])]
        return web.json_response(self.app.token(user, visit.room))

    async def _send(self, request: web.Request) -> web.Response:
        visit = self._visit(request)
        message_no = visit.last_message_no = visit.last_message_no + 1
        recipient = visit.users[1 - int(request.match_info["user"])]
        await self.app.post_message(visit.room, message_no, recipient)
        return web.json_response(message_no)

    async def _read(self, request: web.Request) -> web.Response:
        visit = self._visit(request)
        reader = visit.users[int(request.match_info["user"])]
        return web.json_response(await self.app.mark_read(visit.room, reader))

    async def _start_meeting(self, request: web.Request) -> web.Response:
        visit = self._visit(request)
        if visit.plan:
            await self.app.command({"type": "group.close", "group_id": visit.meeting.id})
        meeting = Meeting()
        await self.app.command(*meeting.joins())
        plan = meeting.plan(time.time() + 7, seconds_apart=4)
        await self.app.command(*map(meeting.schedule, [meeting.welcome(time.time()), *plan]))
        visit.meeting, visit.plan, visit.withdrawn = meeting, plan, set()
        return await self._meeting_state(request)

    async def _withdraw(self, request: web.Request) -> web.Response:
        visit = self._visit(request)
        member = visit.meeting.members[int(request.match_info["member"])]
        await self.app.withdraw(member.id)
        visit.withdrawn.add(member.id)
        return await self._meeting_state(request)

    async def _meeting_state(self, request: web.Request) -> web.Response:
        visit = self._visit(request)
        # Read before the inboxes, so that no push shows as DONE ahead of its arrival.
        pushes = [
            {
                "title": push.title,
                "due": push.due if visit.plan else None,
                "status": self.app.results.get(push.id, {}).get("status"),
            }
            for push in visit.plan or visit.meeting.plan(0, 0)
        ]
        members = []
        for member in visit.meeting.members:
            inbox = await asyncio.to_thread(self.app.phones.inbox, member.phone)
            members.append(
                {
                    "name": member.name,
                    "withdrawn": member.id in visit.withdrawn,
                    "inbox": [message["notification"] for message in inbox],
                }
            )
        return web.json_response({"pushes": pushes, "members": members})
