"""The loop: wake-ups, retries, outages, crashes and draining."""

import asyncio
import time
from collections import Counter

import pytest
from prometheus_client import REGISTRY

from aftercommit_common.errors import Outage
from aftercommit_common.outbox import DONE, Done, Fail, Pause, Relay, Retry
from aftercommit_common.outbox.outcomes import Backoff
from aftercommit_common.outbox.store import Store
from aftercommit_common.outbox.worker import PARK_CRASHES
from devstack.waiting import eventually

NO_POLL = {"outbox_poll_seconds": 3600, "database_timeout_seconds": 3600}


@pytest.fixture
def short_pauses(monkeypatch):
    monkeypatch.setattr("aftercommit_common.outbox.worker.OUTAGE_BACKOFF", Backoff(0.01, 0.01))


def metric(name, **labels):
    return REGISTRY.get_sample_value(f"aftercommit_outbox_{name}", {"outbox": "jobs", **labels})


def recording(attempts, outcome_of=lambda row: DONE):
    async def handler(batch):
        for row in batch.rows:
            attempts[row.name] += 1
            batch.settle(row, outcome_of(row))

    return handler


async def test_three_replicas_run_each_row_once(jobs):
    attempts = Counter()
    for _ in range(3):
        jobs.work(recording(attempts), batch_size=20)
    await jobs.add(*range(1500))
    await jobs.reach("DONE", 1500)
    assert set(attempts.values()) == {1}


async def test_insert_reopen_and_due_time_each_wake_a_worker_that_never_polls(jobs):
    attempts = Counter()
    jobs.work(recording(attempts), settings=NO_POLL)
    for count in range(1, 4):
        await jobs.add(count)
        await jobs.reach("DONE", count)
    await jobs.change("1", 1)
    await eventually(lambda: attempts["1"] == 2)
    await jobs.add("later", due_in=0.5)
    await jobs.reach("DONE", 4)
    row = await jobs.get("later")
    assert row["done_at"] >= row["due_at"]


async def test_failing_row_spends_its_retries_alone_and_is_reported_in_the_same_transaction(jobs):
    async def report(connection, settled):
        finished = [one for one in settled if one.status != "OPEN"]
        await Relay().add(
            connection, [(one.status, None, one.row.name.encode(), None) for one in finished]
        )

    attempts = Counter()
    await jobs.add("good", "bad")
    handler = recording(attempts, lambda row: Retry("no") if row.name == "bad" else DONE)
    jobs.work(handler, outbox={"on_settle": report})
    await jobs.reach("FAILED", 1)
    assert attempts == {"good": 1, "bad": 11}
    assert (await jobs.get("bad"))["retry_count"] == 10
    assert await jobs.sql("SELECT topic, value FROM relay ORDER BY id") == [
        {"topic": "DONE", "value": b"good"},
        {"topic": "FAILED", "value": b"bad"},
    ]


async def test_outage_longer_than_the_retry_schedule_spends_nothing(jobs):
    calls = []

    async def handler(batch):
        calls.append(time.monotonic())
        if len(calls) <= 3:
            raise Outage("fcm", "down")
        batch.settle_rest(DONE)

    await jobs.add("a")
    await jobs.sql("UPDATE jobs SET max_retry = 1")
    jobs.work(handler)
    await eventually(lambda: metric("paused") == 1)
    await jobs.reach("DONE", 1)
    row = await jobs.get("a")
    assert (row["retry_count"], row["outcome_unknown"]) == (0, False)
    await eventually(lambda: metric("paused") == 0)


async def test_outage_does_not_seem_over_while_its_row_is_about_to_be_due(
    jobs, short_pauses, monkeypatch
):
    settle, paused = Store.settle, []

    async def slow_settle(*arguments):
        await asyncio.sleep(0.1)  # The row then falls due that long after the pause ends.
        return await settle(*arguments)

    async def handler(batch):
        paused.append(metric("paused"))
        raise Outage("fcm", "down", retry_after_seconds=0.2)

    monkeypatch.setattr(Store, "settle", slow_settle)
    await jobs.add("a")
    drain = jobs.work(handler)
    await eventually(lambda: len(paused) >= 3)
    assert paused[:3] == [0, 1, 1]
    await jobs.sql("DELETE FROM jobs")
    await eventually(lambda: metric("paused") == 0)
    await drain()


async def test_outage_in_mid_batch_keeps_what_was_done_and_honours_retry_after(jobs):
    attempts, calls = Counter(), []

    def outcome_of(row):
        calls.append(time.monotonic())
        throttled = row.name == "b" and attempts["b"] == 1
        return Pause(Outage("fcm", "429", retry_after_seconds=1.5)) if throttled else DONE

    await jobs.add("a", "b")
    jobs.work(recording(attempts, outcome_of))
    await jobs.reach("DONE", 1)
    await jobs.add("c")
    await jobs.reach("DONE", 3)
    assert attempts == {"a": 1, "b": 2, "c": 1}
    assert calls[2] - calls[1] >= 1.5


async def test_answered_row_is_settled_while_its_batch_still_runs(jobs):
    async def handler(batch):
        batch.settle(batch.rows[0], DONE)
        await asyncio.Event().wait()

    await jobs.add("a", "b")
    jobs.work(handler)
    await jobs.reach("DONE", 1)
    assert await jobs.count("PROCESSING") == 1


async def test_no_transaction_is_open_while_a_handler_runs(jobs):
    async def handler(batch):
        # A lock on the row, or a claim that is not committed yet, would show here.
        [seen] = await jobs.sql("SELECT status = 'PROCESSING' AS held FROM jobs FOR UPDATE NOWAIT")
        batch.settle_rest(Done(columns={"seen": int(seen["held"])}))

    await jobs.add("a")
    jobs.work(handler)
    await jobs.reach("DONE", 1)
    row = await jobs.get("a")
    assert (row["seen"], row["retry_count"]) == (1, 0)


async def test_running_worker_takes_over_a_lease_that_expires_later(jobs):
    await jobs.add("abandoned")
    await jobs.claim()
    await jobs.add("first")
    jobs.work(recording(Counter()))
    await jobs.reach("DONE", 1)
    await jobs.sql("UPDATE jobs SET lease_until = now() WHERE status = 'PROCESSING'")
    await jobs.reach("DONE", 2)
    assert (await jobs.get("abandoned"))["retry_count"] == 0


async def test_row_that_makes_the_handler_raise_costs_its_neighbours_no_retry(jobs):
    async def handler(batch):
        if any(row.name == "poison" for row in batch.rows):
            raise ValueError("cannot parse")
        batch.settle_rest(DONE)

    await jobs.add("poison", *range(10))
    jobs.work(handler)
    await jobs.reach("FAILED", 1)
    await jobs.reach("DONE", 10)
    assert "cannot parse" in (await jobs.get("poison"))["last_error"]
    assert await jobs.sql("SELECT name FROM jobs WHERE retry_count > 0") == [{"name": "poison"}]


async def test_row_that_keeps_killing_its_worker_is_parked_and_its_neighbours_finish(jobs):
    await jobs.add("killer", *range(5))
    killed, batches, reported = asyncio.Event(), [], []

    async def handler(batch):
        names = [row.name for row in batch.rows]
        if "killer" in names:
            batches.append(len(names))
            killed.set()
            await asyncio.Event().wait()
        batch.settle_rest(DONE)

    async def report(_, settled):
        reported.extend(one.row.name for one in settled if one.status == "FAILED")

    for _ in range(5):
        jobs.work(handler)
        await killed.wait()
        killed.clear()
        await jobs.close()
        await jobs.sql("UPDATE jobs SET lease_until = now() WHERE status = 'PROCESSING'")
    jobs.work(handler, outbox={"on_settle": report})
    await jobs.reach("FAILED", 1)
    await jobs.reach("DONE", 5)
    row = await jobs.get("killer")
    assert (batches, reported, row["retry_count"]) == ([6, 6, 1, 1, 1], ["killer"], 0)
    assert row["last_error"].startswith("parked")


async def test_handler_that_hangs_is_cancelled_before_the_next_attempt_begins(jobs):
    events = []

    async def handler(batch):
        events.append(("start", batch.rows[0].outcome_unknown))
        if len(events) == 1:
            try:
                await asyncio.Event().wait()
            finally:
                events.append("cancelled")
        batch.settle_rest(DONE)

    await jobs.add("a")
    jobs.work(handler, settings={"outbox_lease_seconds": 3})
    await jobs.reach("DONE", 1)
    assert events == [("start", False), "cancelled", ("start", True)]
    assert (await jobs.get("a"))["retry_count"] == 0


async def test_dependency_that_hangs_past_every_deadline_parks_nothing(jobs, short_pauses):
    hangs = 0

    async def handler(batch):
        nonlocal hangs
        if hangs <= PARK_CRASHES:
            hangs += 1
            await asyncio.Event().wait()
        batch.settle_rest(DONE)

    await jobs.add("a")
    await jobs.sql("UPDATE jobs SET max_retry = 0")
    # Without a poll no lease is taken back, however slow the machine.
    jobs.work(handler, settings={**NO_POLL, "outbox_lease_seconds": 0.3})
    await jobs.reach("DONE", 1)
    assert (await jobs.get("a"))["outcome_unknown"]


async def test_claims_shrink_until_they_fit_in_a_lease_and_then_grow_again(jobs, short_pauses):
    sizes = []

    async def handler(batch):
        sizes.append(len(batch.rows))
        if len(batch.rows) > 2 and any(row.name.startswith("slow") for row in batch.rows):
            await asyncio.Event().wait()
        batch.settle_rest(DONE)

    await jobs.add(*(f"slow {number}" for number in range(8)))
    jobs.work(handler, settings={**NO_POLL, "outbox_lease_seconds": 1}, batch_size=8, concurrency=1)
    await jobs.reach("DONE", 8)
    assert sizes[:3] == [8, 4, 2]
    await jobs.add(*range(200))
    await jobs.reach("DONE", 208)
    assert max(sizes[3:]) == 8


async def test_rolling_restart_repeats_nothing_and_leaves_no_lease(jobs):
    attempts = Counter()

    async def slow(batch):
        attempts.update(row.name for row in batch.rows)
        await asyncio.sleep(0.05)
        batch.settle_rest(DONE)

    await jobs.add(*range(300))
    while (seen := len(attempts)) < 300:
        drain = jobs.work(slow, batch_size=20)
        await eventually(lambda: len(attempts) > seen)
        await drain()
        assert await jobs.count("PROCESSING") == 0
    assert await jobs.count("DONE") == 300
    assert set(attempts.values()) == {1}


async def test_answer_outlasts_a_database_outage_longer_than_the_lease(jobs, proxy):
    link, attempts = proxy(jobs.url), Counter()

    async def handler(batch):
        attempts["a"] += 1
        link.cut()
        batch.settle_rest(DONE)

    await jobs.add("a")
    jobs.work(handler, url=link.url, settings={"outbox_lease_seconds": 3})
    await eventually(lambda: attempts)
    await eventually(lambda: jobs.sql("SELECT 1 FROM jobs WHERE lease_until < now()"))
    link.restore()
    await jobs.reach("DONE", 1)
    assert attempts == {"a": 1}


async def test_answer_that_cannot_be_written_costs_only_its_own_row(jobs):
    await jobs.add("bad", *range(6))
    outcomes = {"bad": Done(columns={"seen": "not a number"}), "0": Fail("no")}
    jobs.work(recording(Counter(), lambda row: outcomes.get(row.name, DONE)))
    await jobs.reach("DONE", 5)
    await jobs.reach("FAILED", 1)
    assert (await jobs.get("bad"))["status"] == "PROCESSING"


async def test_gate_and_claim_predicate_hold_rows_back_without_spinning(jobs):
    parameters, asked = None, []

    async def gate(backlog):
        asked.append(time.monotonic())
        return parameters

    await jobs.add("a", "b")
    await jobs.change("b", 5)
    held = {"claim_where": "t.wanted <= %(most)s"}
    jobs.work(recording(Counter()), outbox=held, gate=gate, settings=NO_POLL)
    await eventually(lambda: len(asked) >= 10)
    assert asked[9] - asked[0] > 0.3
    assert await jobs.count("OPEN") == 2
    parameters = {"most": 1}
    await jobs.reach("DONE", 1)
    assert (await jobs.get("b"))["status"] == "OPEN"
    parameters = {"most": 5}
    await jobs.reach("DONE", 2)


async def test_metrics_show_a_backlog_that_is_not_moving(jobs):
    await jobs.add("a", "b", due_in=-100)
    await jobs.sql("INSERT INTO jobs (status, done_at) VALUES ('FAILED', now())")
    jobs.work(recording(Counter()), outbox={"claim_where": "false"})
    await eventually(lambda: (metric("due_rows"), metric("failed_rows")) == (2, 1))
    assert 100 <= metric("oldest_due_seconds") < 200
