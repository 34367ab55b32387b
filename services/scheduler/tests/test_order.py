"""The order in which commands arrive, and how often, makes no difference."""

import asyncio
from functools import partial
from itertools import permutations
from random import Random

import pytest

from aftercommit_common.outbox import Postpone
from aftercommit_scheduler import sender, subscriptions
from aftercommit_scheduler.intake import Intake
from services.scheduler.tests.model import Model
from services.scheduler.tests.rig import (
    at,
    cancel,
    close,
    join,
    leave,
    register,
    remove,
    schedule,
    withdraw,
)
from services.scheduler.tests.store import record, second

MEMBERS, GROUPS, TOKENS = ["ann", "bo", "cy"], ["g1", "g2"], ["t1", "t2", "t3", "t4"]
DUE = at(1800)


def history(rng, length):
    """Commands over few ids, so that they collide, with distinct times."""

    def command(number):
        member, group, token = rng.choice(MEMBERS), rng.choice(GROUPS), rng.choice(TOKENS)
        message = f"m{rng.randrange(max(1, number // 2 - 2), number // 2 + 3)}"
        audience = rng.choice([{"group_id": group}, {"group_id": group}, {"member_id": member}])
        about = rng.choice([None, *MEMBERS])
        weighted = [
            (5, register(member, token)),
            (1, remove(member, token)),
            (6, join(group, member, topic=rng.choice([None, None, None, "shared", group]))),
            (1.5, leave(group, member)),
            (0.5, close(group)),
            (0.7, withdraw(member)),
            (
                8,
                schedule(
                    message, **audience, about_member_id=about, send_at=DUE, data={"n": number}
                ),
            ),
            (0.7, cancel(message)),
        ]
        weights, commands = zip(*weighted, strict=True)
        return rng.choices(commands, weights)[0] | {"issued_at": second(number)}

    return [command(number) for number in range(length)]


def scrambled(rng, commands, most):
    """Batches that hold each command at least once, in any order and any partition."""
    commands = commands + rng.choices(commands, k=len(commands) // 2)
    rng.shuffle(commands)
    records = [record(command, rng.randrange(3), n) for n, command in enumerate(commands)]
    while records:
        size = rng.randint(1, most)
        yield records[:size]
        records = records[size:]


@pytest.fixture
def reconcile(stepped, client):
    handler = partial(subscriptions.reconcile, client, stepped.database)
    return partial(stepped.work, subscriptions.OUTBOX, handler)


@pytest.fixture
def play_out(stepped, fcm, client, reconcile):
    """Lets everything fall due, gives the pushes and final states, and starts afresh."""

    async def play_out():
        while await reconcile():
            pass
        await stepped.sql("UPDATE messages SET send_at = now(), due_at = now()")
        await stepped.work(sender.OUTBOX, sender.Sender(client, stepped.database, 30))
        states = await stepped.sql("SELECT message_id, status FROM message_states")
        pushes = {
            token: sorted(
                (push["data"]["aftercommit_id"], push["data"]["n"]) for push in fcm.inbox(token)
            )
            for token in TOKENS
        }
        topics = {token: len(fcm.topics(token)) for token in TOKENS}
        await stepped.clear()
        fcm.reset()
        return states, pushes, topics

    return play_out


async def test_shuffling_and_duplicating_gives_the_same_pushes_and_final_states(
    stepped, reconcile, play_out
):
    seen, small_steps = set(), Intake(stepped.database, "results", step_rows=4)
    for seed in range(15):
        rng = Random(seed)
        commands = history(rng, 40)
        for command in commands:
            await stepped.take(command)
        expected = await play_out()
        seen |= {status for _, status in expected[0]}
        assert expected == Model(commands).play_out(TOKENS), f"seed {seed}"

        for most in 4, 60:
            for batch in scrambled(rng, commands, most):
                await small_steps.commands(batch)
                if rng.random() < 0.2:
                    await reconcile()
            assert await play_out() == expected, f"seed {seed}"
    assert seen == {"DONE", "DISMISSED"}


async def test_concurrent_intake_and_settling_lose_no_update_and_never_deadlock(
    stepped, reconcile, play_out
):
    async def put_off(batch):
        batch.settle_rest(Postpone(0))

    async def settle_until(finished):
        while not finished.done():
            await stepped.sql("""
                UPDATE messages SET due_at = now() WHERE id IN (
                    SELECT id FROM messages WHERE status = 'OPEN' FOR NO KEY UPDATE SKIP LOCKED)""")
            await stepped.work(sender.OUTBOX, put_off, limit=20)
            await reconcile()

    async def take_in(batches):
        for batch in batches:
            await Intake(stepped.database, "results", step_rows=2).commands(batch)

    for seed in range(3):
        rng = Random(seed)
        commands = history(rng, 120)
        await stepped.take(*commands)
        expected = await play_out()

        batches = scrambled(rng, commands, 12)
        replicas = asyncio.gather(*(take_in(batches) for _ in range(4)))
        await asyncio.gather(replicas, settle_until(replicas), settle_until(replicas))
        assert await play_out() == expected, f"seed {seed}"


@pytest.mark.parametrize(
    ("places", "stays"),
    [
        ({"add": [(0, 2)], "remove": [(0, 1)]}, True),
        ({"add": [(0, 1)], "remove": [(0, 2)]}, False),
        ({"add": [(1, 9)], "remove": [(0, 1)]}, False),
        ({"add": [(0, 9)], "remove": [(1, 1)]}, False),
        ({"add": [(1, 9)], "remove": [(1, 1), (0, 1)]}, False),
    ],
)
async def test_tie_goes_to_the_later_offset_of_a_partition_and_else_to_the_removal(
    stepped, places, stays
):
    pairs = [
        (join("g", "ann"), leave("g", "ann"), "memberships WHERE active"),
        (join("g", "ann"), close("g"), "memberships WHERE active"),
        (register("ann"), remove("ann"), "devices WHERE address IS NOT NULL"),
        (register("ann"), withdraw("ann"), "devices WHERE address IS NOT NULL"),
        (schedule("m", member_id="ann"), withdraw("ann"), "messages WHERE status = 'OPEN'"),
    ]
    for addition, removal, holding in pairs:
        records = [record(addition, *place) for place in places["add"]]
        records += [record(removal, *place) for place in places["remove"]]
        for order in permutations(records):
            for one in order:
                await stepped.intake.commands([one])
            assert bool(await stepped.sql(f"SELECT 1 FROM {holding}")) == stays, (addition, removal)
            await stepped.clear()
