"""Claims, the fence and the purge, one statement at a time."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from aftercommit_common.errors import Outage
from aftercommit_common.outbox import Done, Fail, Pause, Postpone, Retry
from aftercommit_common.outbox.outcomes import Backoff
from aftercommit_common.outbox.store import CLAIM_BYTES, Store
from libs.common.tests.outbox.jobs import JOBS


async def test_claim_takes_the_longest_due_rows_and_no_future_one(jobs):
    for name, due_in in {"new": -1, "future": 3600, "old": -30, "older": -60}.items():
        await jobs.add(name, due_in=due_in)
    assert {row.name for row in await jobs.claim(2)} == {"old", "older"}
    assert [row.name for row in await jobs.claim()] == ["new"]
    assert await jobs.claim() == []


async def test_claim_of_large_rows_stops_at_its_size_but_always_takes_one(jobs):
    for age, size in enumerate([1, CLAIM_BYTES // 2, CLAIM_BYTES // 2, CLAIM_BYTES * 2]):
        await jobs.add(age, due_in=-10 * age)
        await jobs.sql("UPDATE jobs SET wanted = %s WHERE name = %s", [size, str(age)])
    store = Store(jobs.database, replace(JOBS, size_bytes="t.wanted"))
    claims = [{row.name for row in await store.claim(100, 60)} for _ in range(3)]
    assert claims == [{"3"}, {"2", "1"}, {"0"}]


async def test_racing_claims_share_no_row(jobs):
    await jobs.add(*range(400))
    claims = await asyncio.gather(*(jobs.claim(50) for _ in range(8)))
    assert sorted(int(row.name) for rows in claims for row in rows) == list(range(400))


async def test_claim_passes_a_locked_row_without_waiting(jobs):
    await jobs.add("locked", "free")
    async with jobs.database.transaction() as connection:
        await connection.execute("UPDATE jobs SET wanted = 1 WHERE name = 'locked'")
        assert [row.name for row in await jobs.claim()] == ["free"]


async def test_expired_lease_reopens_without_spending_a_retry(jobs):
    await jobs.add("a")
    [first] = await jobs.claim()
    assert await jobs.store.reopen_expired() == 0
    assert await jobs.expire_leases() == 1
    [second] = await jobs.claim()
    assert (first.outcome_unknown, second.outcome_unknown) == (False, True)
    assert (second.retry_count, second.crash_count) == (0, 1)


@pytest.mark.parametrize("outcome", [Done(final=True), Retry("x"), Fail("x"), Postpone(5)])
async def test_worker_that_lost_its_lease_changes_nothing(jobs, outcome):
    await jobs.add("a")
    first = await jobs.claim()
    await jobs.expire_leases()
    assert await jobs.settle(first, outcome) == []
    second = await jobs.claim()
    before = await jobs.get("a")
    assert await jobs.settle(first, outcome) == []
    assert await jobs.get("a") == before
    assert await jobs.settle(second) == second
    assert await jobs.settle(second, outcome) == []


@pytest.mark.parametrize(
    ("outcome", "status", "retry_count", "last_error"),
    [
        (Done(), "DONE", 0, None),
        (Retry("a\0b\ud800"), "OPEN", 1, "a\\x00b\\ud800"),
        (Fail("never"), "FAILED", 0, "never"),
        (Postpone(60), "OPEN", 0, None),
        (Pause(Outage("s3", "down")), "OPEN", 0, "s3: down"),
    ],
)
async def test_each_outcome_leaves_its_row_as_promised(
    jobs, outcome, status, retry_count, last_error
):
    await jobs.add("a")
    await jobs.settle(await jobs.claim(), outcome)
    row = await jobs.get("a")
    assert (row["status"], row["retry_count"]) == (status, retry_count)
    assert row["last_error"] == last_error
    assert (row["done_at"] is None) == (status == "OPEN")


async def test_retry_waits_as_long_as_the_dependency_asked(jobs):
    await jobs.add("a")
    await jobs.settle(await jobs.claim(), Retry("busy", at_least_seconds=600))
    assert await jobs.claim() == []
    assert 500 < (await jobs.store.backlog()).seconds_to_next <= 600


async def test_own_columns_are_written_with_the_outcome(jobs):
    await jobs.add("a")
    noon = datetime(2030, 1, 1, 12, tzinfo=UTC)
    await jobs.settle(await jobs.claim(), Done(columns={"seen": 7, "seen_at": noon}))
    row = await jobs.get("a")
    assert (row["seen"], row["seen_at"]) == (7, noon)


@pytest.mark.parametrize("outcome", [Done(columns={"seen": 0}), Retry("x", 600), Fail("x")])
async def test_row_changed_while_claimed_stays_with_its_worker_then_runs_again(jobs, outcome):
    await jobs.add("a")
    held = await jobs.claim()
    await jobs.change("a", 1)
    assert await jobs.claim() == []
    await jobs.settle(held, outcome)
    [again] = await jobs.claim()
    assert (again.wanted, again.retry_count) == (1, 0)
    await jobs.settle([again])
    row = await jobs.get("a")
    assert (row["status"], row["seen"]) == ("DONE", None)


async def test_final_outcome_stands_although_the_row_was_changed(jobs):
    await jobs.add("a")
    held = await jobs.claim()
    await jobs.change("a", 1)
    await jobs.settle(held, Done(final=True))
    assert await jobs.count("DONE") == 1


async def test_replay_gives_failed_rows_fresh_retries_and_touches_no_other(jobs):
    await jobs.add("done")
    await jobs.settle(await jobs.claim())
    await jobs.add("a", "b")
    await jobs.settle(await jobs.claim(), Retry("x"))
    await jobs.settle(await jobs.claim(), Fail("x"))
    ids = {row["name"]: row["id"] for row in await jobs.store.failed(10)}
    chosen = [ids["a"], (await jobs.get("done"))["id"]]
    assert [row_id async for row_id in jobs.store.replay(chosen)] == [ids["a"]]
    assert [row_id async for row_id in jobs.store.replay(None)] == [ids["b"]]
    assert {(row.name, row.retry_count) for row in await jobs.claim()} == {("a", 0), ("b", 0)}


async def test_purge_takes_only_finished_rows_past_their_keeping(jobs):
    await jobs.sql("""
        INSERT INTO jobs (name, status, done_at, created_at) VALUES
            ('old', 'DONE', now() - interval '2 days', '2000-01-01'),
            ('needed', 'DONE', now() - interval '2 days', '2000-01-01'),
            ('recent', 'DONE', now(), '2000-01-01'),
            ('failed', 'FAILED', '2000-01-01', '2000-01-01'),
            ('open', 'OPEN', NULL, '2000-01-01')
    """)
    outbox = replace(
        JOBS, keep_done=timedelta(days=1), keep_failed=None, purge_where="t.name <> 'needed'"
    )
    assert await Store(jobs.database, outbox).purge() == 1
    assert not await jobs.sql("SELECT 1 FROM jobs WHERE name = 'old'")


@pytest.mark.parametrize(
    "crowd",
    ["'OPEN', now() + interval '1 hour', NULL", "'DONE', now(), now()", "'OPEN', now(), NULL"],
    ids=["future", "finished", "due"],
)
async def test_work_on_a_batch_reads_no_more_rows_in_a_large_table(jobs, crowd):
    """Plans are cached and statistics are taken while the table is tiny, as after a first start."""

    async def one_batch():
        await jobs.sql("INSERT INTO jobs (due_at) SELECT '2000-01-01' FROM generate_series(1, 10)")
        await jobs.store.backlog()
        await jobs.settle(await jobs.claim(10))
        await jobs.store.reopen_expired()
        await jobs.store.purge()

    async def rows_read():
        await jobs.sql("SELECT pg_stat_force_next_flush()")
        await jobs.sql("SELECT pg_stat_force_next_flush()")  # The pool's other connection.
        [row] = await jobs.sql("""
            SELECT seq_tup_read + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes i
                WHERE i.relid = t.relid) AS count
            FROM pg_stat_user_tables t WHERE relname = 'jobs'
        """)
        return row["count"]

    await one_batch()
    await jobs.sql("VACUUM ANALYZE jobs")
    for _ in range(25):
        await one_batch()
    await jobs.sql(
        f"INSERT INTO jobs (status, due_at, done_at) SELECT {crowd} FROM generate_series(1, 30000)"
    )
    before = await rows_read()
    await one_batch()
    assert 0 < await rows_read() - before < 1000


def test_backoff_doubles_to_its_cap_and_spreads_rows_out():
    backoff, rng = Backoff(1, 300), Random(1)
    for attempts, ceiling in {0: 1, 1: 2, 5: 32, 9: 300, 10**6: 300}.items():
        delays = {backoff.delay_seconds(attempts, rng) for _ in range(50)}
        assert len(delays) == 50
        assert ceiling / 2 <= min(delays) <= max(delays) <= ceiling


@pytest.mark.parametrize("seed", range(4))
async def test_any_interleaving_ends_with_each_rows_last_change_applied(jobs, seed):
    rng = Random(seed)
    names = list("abcde")
    await jobs.add(*names)
    held = []
    for step in range(1, 120):
        match rng.choice(["claim", "claim", "change", "settle", "settle", "retry", "expire"]):
            case "claim":
                held += await jobs.claim(2, suspects=rng.random() < 0.3)
            case "change":
                await jobs.change(rng.choice(names), step)
            case "settle" if held:
                row = held.pop(rng.randrange(len(held)))
                await jobs.settle([row], Done(columns={"seen": row.wanted}))
            case "retry" if held:
                await jobs.settle([held.pop(rng.randrange(len(held)))], Retry("x"))
            case "expire":
                await jobs.expire_leases()
    while held := held + await jobs.claim() + await jobs.claim(suspects=True):
        row = held.pop()
        await jobs.settle([row], Done(columns={"seen": row.wanted}))
    for row in await jobs.sql("SELECT * FROM jobs"):
        assert (row["status"], row["seen"]) == ("DONE", row["wanted"])
