"""Bare firebase-admin. At each SIGUSR1 it sends what its order file says: `pushes batch_size`."""

import asyncio
import gc
import logging
import signal
import sys
from pathlib import Path

import uvloop
from firebase_admin import messaging

from bench.scheduler.workload import DATA, MEMBERS, NOTIFICATION, token_of
from fcm_standin.sdk import connect


async def main(call: str, credentials: str, url: str, order: str) -> None:
    app = connect(credentials, url)
    # Without TLS nothing negotiates HTTP/2, so the SDK's pool is told to speak nothing else.
    client = messaging._get_messaging_service(app)._async_client
    client._mounts["http://"]._wrapped_transport._pool._http1 = False
    logging.disable(logging.WARNING)  # send_each warns of each connection that its pool drops.
    tokens = [token_of(member) for member in range(MEMBERS)]
    asked = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, asked.set)
    gc.freeze()
    gc.set_threshold(50_000, 10, 10)
    print("ready")
    while await asked.wait():
        asked.clear()
        pushes, batch_size = map(int, Path(order).read_text().split())
        for start in range(0, pushes, batch_size):
            batch = [
                messaging.Message(
                    token=tokens[number % MEMBERS],
                    notification=messaging.Notification(**NOTIFICATION),
                    data=DATA,
                )
                for number in range(start, min(start + batch_size, pushes))
            ]
            if call == "send_each":
                messaging.send_each(batch, app=app)
            else:
                await messaging.send_each_async(batch, app=app)
        print("sent")


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
