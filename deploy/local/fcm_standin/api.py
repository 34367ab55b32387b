"""The part of Google's HTTP API that a sender uses: OAuth, send and topic subscriptions."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable

from aiohttp import web

from . import messages
from .account import PROJECT, Account
from .devices import Devices
from .faults import Fault, Operation, error, reply


class Api:
    def __init__(self, account: Account) -> None:
        self.account = account
        self.devices = Devices()
        self.faults: list[Fault] = []
        self.requests: Counter[str] = Counter()
        self._healed = asyncio.Event()

    def routes(self) -> list[web.RouteDef]:
        subscriptions = "/v1/projects/{project}/registrations/{device:[^/]+}/topicSubscriptions"
        return [
            web.post("/token", self._token),
            web.post("/v1/projects/{project}/messages:send", self._send),
            web.post(subscriptions, self._subscribe),
            web.delete(subscriptions + "/{topic}", self._unsubscribe),
        ]

    def heal(self) -> None:
        """End every fault, and let hanging requests go."""
        self.faults.clear()
        self._healed.set()
        self._healed = asyncio.Event()

    async def _token(self, request: web.Request) -> web.Response:
        assertion = str((await request.post()).get("assertion"))

        def exchange() -> web.Response:
            token = self.account.exchange(assertion)
            if token is None:
                refusal = {"error": "invalid_grant", "error_description": "Invalid JWT Signature."}
                return reply(refusal, 400)
            return reply({"access_token": token, "expires_in": 3599, "token_type": "Bearer"})

        return await self._serve(request, "token", (), exchange)

    async def _send(self, request: web.Request) -> web.Response:
        try:
            body = messages.decode_request(await request.read())
            message = messages.decode_message(body.message)
        except ValueError as cause:
            return error(400, f"Invalid JSON payload received. {cause}")
        device = message.token or message.fid

        def send() -> web.Response:
            if objection := messages.objection(message):
                return error(400, objection)
            if device in self.devices.unregistered:
                return error(404)
            if body.validate_only:
                return reply({"name": f"projects/{PROJECT}/messages/fake_message_id"})
            serial = self.devices.deliver(bytes(body.message), device, message.topic)
            return reply({"name": f"projects/{PROJECT}/messages/{serial}"})

        operation: Operation = "validate" if body.validate_only else "send"
        return await self._serve(request, operation, (device, message.topic), send)

    async def _subscribe(self, request: web.Request) -> web.Response:
        device, topic = request.match_info["device"], request.query.get("topic_name", "")

        def subscribe() -> web.Response:
            if not messages.TOPIC.fullmatch(topic):
                return error(400, "Invalid topic name.")
            if device in self.devices.unregistered:
                return error(404)
            if device in self.devices.subscribers[topic]:
                return error(409)
            self.devices.subscribers[topic].add(device)
            name = f"projects/{PROJECT}/registrations/{device}/topicSubscriptions/{topic}"
            return reply({"name": name, "topicName": topic})

        return await self._serve(request, "subscribe", (device, topic), subscribe)

    async def _unsubscribe(self, request: web.Request) -> web.Response:
        device, topic = request.match_info["device"], request.match_info["topic"]

        def unsubscribe() -> web.Response:
            subscribers = self.devices.subscribers.get(topic, set())
            strict = request.query.get("allow_missing") != "true"
            if device in self.devices.unregistered or (strict and device not in subscribers):
                return error(404)
            subscribers.discard(device)
            return reply({})

        return await self._serve(request, "unsubscribe", (device, topic), unsubscribe)

    async def _serve(
        self,
        request: web.Request,
        operation: Operation,
        targets: tuple[str | None, ...],
        carry_out: Callable[[], web.Response],
    ) -> web.Response:
        self.requests[operation] += 1
        if operation != "token":
            if not self.account.admits(request.headers.get("Authorization")):
                return error(401)
            if request.match_info["project"] != PROJECT:
                return error(403)
        for fault in self.faults:
            if fault.strikes(operation, targets):
                return await self._suffer(fault, request, carry_out)
        return carry_out()

    async def _suffer(
        self, fault: Fault, request: web.Request, carry_out: Callable[[], web.Response]
    ) -> web.Response:
        answer = carry_out() if fault.accept else None
        if fault.kind == "hang":
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._healed.wait(), fault.seconds)
            if answer is not None:
                return answer
        elif fault.kind == "drop" and request.transport is not None:
            request.transport.abort()
        return fault.response()
