"""A member with two devices is in many groups, each with a pending message about them. Timed from
producing `member.withdraw` until Kafka has every DISMISSED result, and until the stand-in has
confirmed every unsubscribe. The default quota of subscription changes applies."""

import time
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.harness import Bench, Figures, Incomplete, Table
from bench.scheduler.deployment import Deployment, StandIn

POLL_SECONDS = 0.03


async def measure(bench: Bench) -> Table:
    with TemporaryDirectory() as folder, bench.sandbox() as box:
        deployment = Deployment(box, StandIn(box, Path(folder)))
        await deployment.register_members()
        members = count()

        async def run(groups: int) -> Figures:
            return await _withdraw(deployment, f"leaver-{next(members)}", groups)

        return await bench.alternate({f"{n:,} groups": partial(run, n) for n in (100, 1000)})


async def _withdraw(deployment: Deployment, member: str, groups: int) -> Figures:
    devices = [f"{member}-phone", f"{member}-tablet"]
    changes, results = deployment.settled("subscriptions"), deployment.settled("results")
    subscriptions = groups * len(devices)
    tomorrow = time.time() + 86_400
    await deployment.take_in(
        [{"type": "device.register", "member_id": member, "token": token} for token in devices]
        + [{"type": "group.join", "group_id": n, "member_id": member} for n in range(groups)]
        + [deployment.message(tomorrow, group_id=n, about_member_id=member) for n in range(groups)]
    )
    await deployment.until_settled("subscriptions", changes + subscriptions)

    started = time.monotonic()
    await deployment.send([{"type": "member.withdraw", "member_id": member}])
    await deployment.until_settled("results", results + groups, POLL_SECONDS)
    dismissed = time.monotonic()
    await deployment.until_settled("subscriptions", changes + 2 * subscriptions, POLL_SECONDS)
    unsubscribed = time.monotonic()
    if any(deployment.fcm.topics(device) for device in devices):
        raise Incomplete("a device is still subscribed")
    return {
        "ms to the last result": (dismissed - started) * 1000,
        "ms to the last unsubscribe": (unsubscribed - started) * 1000,
    }
