"""`python sabotage.py SERVICE FLAW...` runs a real service with a safeguard taken out.

It shows that the checker notices. Nothing else in the suite imports the services' code.
"""

import sys
from collections.abc import Mapping, Sequence
from importlib.metadata import entry_points
from typing import Any
from unittest.mock import AsyncMock, patch

from aftercommit_common.kafka.batch_loop import BatchLoop
from aftercommit_common.kafka.connection import outages
from aftercommit_common.outbox.store import Store

_FENCE = "t.version = c.version"


def commit_before_the_write() -> None:
    handle = BatchLoop._handle

    async def commit_then_handle(loop: BatchLoop, fetched: Mapping[Any, list[Any]]) -> None:
        async with outages():
            await loop._faust.client.commit()
        await handle(loop, fetched)

    patch.object(BatchLoop, "_handle", commit_then_handle).start()
    # The commit that follows a batch could land after the next one's, and so take it back.
    patch.object(BatchLoop, "_commit", AsyncMock(return_value=True)).start()


def finish_without_the_fence() -> None:
    fenced = Store._settle_statement

    def unfenced(store: Store[Any], columns: Sequence[str]) -> str:
        before, after = fenced(store, columns).split(_FENCE)
        return f"{before}true{after}"

    patch.object(Store, "_settle_statement", unfenced).start()


_FLAWS = {"commit-first": commit_before_the_write, "no-fence": finish_without_the_fence}

if __name__ == "__main__":
    for flaw in sys.argv[2:]:
        _FLAWS[flaw]()
    (command,) = entry_points(group="console_scripts", name=f"aftercommit-{sys.argv[1]}")
    command.load()(["run"])
