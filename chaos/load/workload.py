"""The whole load: who does what, how many at a time, and how often."""

import asyncio
from collections.abc import Awaitable, Callable
from random import Random

from chaos.load import sockets
from chaos.load.application import Application, new_id
from chaos.load.deletes import Deletes
from chaos.load.documents import Browser
from chaos.load.leavers import Leavers
from chaos.load.messages import Messages
from chaos.load.reads import Reads

Story = Callable[[Random], Awaitable[object]]


class Workload:
    """The gateway's clients run in `background` for good. All else runs only within `run`."""

    def __init__(
        self, app: Application, deletes: Deletes, background: asyncio.TaskGroup, rng: Random
    ) -> None:
        self._rng = rng
        self.deletes = deletes
        self.messages = Messages(app)
        self.reads = Reads(app, rng)
        self.leavers = Leavers(app, self.reads, background)
        self.browsers = [Browser(app, app.token(new_id(rng)), self.fork()) for _ in range(3)]
        for number in range(sockets.CLIENTS):
            background.create_task(sockets.watch(app, number, self.fork()))

    def fork(self) -> Random:
        return Random(self._rng.getrandbits(64))

    async def run(self, stop: asyncio.Event) -> None:
        """Return once `stop` is set, and every story that had begun is told to its end."""

        async def repeat(story: Story, pause_seconds: float, rng: Random) -> None:
            while not stop.is_set():
                await story(rng)
                await asyncio.sleep(rng.uniform(0, 2 * pause_seconds))

        cast: list[tuple[Story, int, float]] = [
            (self.reads.on_the_topic, 6, 0.22),
            (self.reads.in_the_database, 1, 0.3),
            (self.messages.to_a_member, 3, 0.1),
            (self.messages.to_a_meeting, 2, 0.1),
            (lambda rng: rng.choice(self.browsers).edit(), 2, 1),
            (self.deletes.of_an_object, 1, 0.2),
            (self.deletes.of_blocks, 1, 0.1),
            (self.leavers.withdraw, 1, 2),
            (self.leavers.knock, 2, 0.2),
        ]
        async with asyncio.TaskGroup() as group:
            for story, at_a_time, pause_seconds in cast:
                for _ in range(at_a_time):
                    group.create_task(repeat(story, pause_seconds, self.fork()))
