"""Reads what came out: the topics, FCM's log, and the state that the system has come to."""

import asyncio
import json
from typing import Any

import aiohttp
from aiokafka.errors import KafkaError

from chaos.broker import DELETE_REQUESTS, DELETE_RESULTS, RESULTS
from chaos.deployment import SERVICES
from chaos.history import Ending, Letter, Push, Result
from chaos.load import bad_records, sockets
from chaos.load.application import Application
from chaos.load.deletes import STORAGE_ERRORS
from chaos.load.workload import Workload
from chaos.monitor import Monitor
from fcm_standin.control import Control

_DEAD_LETTERS = {f"{service}.dead-letters": service for service in SERVICES}
_TOPICS = [RESULTS, DELETE_REQUESTS, DELETE_RESULTS, *_DEAD_LETTERS]
_OBSERVE_SECONDS = 60


class Observer:
    def __init__(self, app: Application, load: Workload, monitor: Monitor) -> None:
        self._app = app
        self._load = load
        self._monitor = monitor
        self._history = app.history
        self._fcm = Control(app.deployment.env["FCM_FAKE_URL"])
        self._sends_read = 0
        self._rng = load.fork()

    async def observe(self) -> None:
        """Bring the history up to date, or note in it why that could not be done."""
        try:
            async with asyncio.timeout(_OBSERVE_SECONDS):
                await self.read_outputs()
                self._history.ending = await self._ending()
            self._history.obstacle = None
        except (OSError, aiohttp.ClientError, KafkaError, *STORAGE_ERRORS) as error:
            self._history.obstacle = f"the state could not be read: {error!r}"

    async def read_outputs(self) -> None:
        """Results first: whatever they report as sent is then in FCM's log."""
        for record in await self._app.broker.news(_TOPICS):
            self._file(record)
        for send in await asyncio.to_thread(self._fcm.sends, self._sends_read):
            self._sends_read += 1
            push = Push(send["at"], tuple(send["devices"]))
            name = send["message"]["data"]["aftercommit_id"]
            self._history.pushes.setdefault(name, []).append(push)

    def _file(self, record: Any) -> None:
        history, key = self._history, (record.key or b"").decode(errors="replace")
        if service := _DEAD_LETTERS.get(record.topic):
            cause = dict(record.headers).get("aftercommit-cause", b"").decode()
            history.letters.append(Letter(service, key, cause))
        elif not key.startswith(bad_records.KEY_PREFIX):
            value, at = json.loads(record.value), record.timestamp / 1000
            if record.topic == RESULTS:
                result = Result(at, value["status"], value["reason"])
                history.results.setdefault(value["message_id"], []).append(result)
            elif record.topic == DELETE_RESULTS:
                result = Result(at, value["status"], value["error"])
                history.delete_results.setdefault(value["request_id"], []).append(result)
            else:  # The thumbnail service's requests are owed an answer too.
                history.delete_requests.setdefault(value["request_id"], "DONE")

    async def _ending(self) -> Ending:
        deployment, ending = self._app.deployment, Ending()
        for replica in deployment.running():
            ending.replicas[replica.name] = await self._monitor.sample(replica)
        for gateway in deployment.running("read-fanout"):
            ending.snapshots[gateway.name] = await sockets.snapshots(self._app, gateway)
        await self._load.leavers.knock_where_never_refused(self._rng)
        for browser in self._load.browsers:
            ending.listed |= await browser.listing()
        ending.objects = await self._load.deletes.objects()
        ending.blocks = await self._load.deletes.blocks()
        return ending
