"""Each rule of the fault suite's checker, on a small sound history with one thing changed."""

import subprocess
import sys
from pathlib import Path
from random import Random

import msgspec
import pytest

from chaos import checker, plan
from chaos.checker import pushes
from chaos.history import (
    Client,
    Connection,
    Document,
    Ending,
    Excess,
    Exit,
    Fault,
    Frame,
    History,
    Knock,
    Leaver,
    Letter,
    Message,
    Outage,
    Push,
    Result,
    Sample,
)

MIB = 2**20


def sample(at, *, ready=True, up=("kafka",), alarms=(), size=100 * MIB):
    return Sample("scheduler-1", at, ready, up, alarms, size)


def snapshot(**reads):
    return Frame(7, True, tuple(reads.items()))


def read(**reads):
    return Frame(7, False, tuple(reads.items()))


def sound():
    frames = [snapshot(ann=1), read(ann=3), read(gone=2), snapshot(ann=3)]
    knocks = [
        Knock("gateway", 1, 2, True),
        Knock("gateway", 3, 4, False),
        Knock("thumbnail", 5, 6, True),
        Knock("thumbnail", 7, 8, False),
    ]
    return History(
        faults=[Fault("kill", "scheduler-1", 500, 505), Fault("roll", "read-fanout-1", 900, 910)],
        outages=[Outage("kafka", ["scheduler-1"], 100, 140)],
        samples=[sample(101), sample(130, ready=False, up=()), sample(141)],
        exits=[Exit("scheduler-1", 501, -9, True), Exit("read-fanout-1", 905, 0, True)],
        markers={7: {"ann": 3, "gone": 2}},
        clients=[Client("client", [7], [Connection("read-fanout-1", frames, 903, 1012)])],
        leavers=[Leaver("gone", False, knocks)],
        messages={
            "sent": Message(200, ("phone",), leaver=("tablet", 190)),
            "cancelled": Message(200, ("phone",), dismissed_at=199),
            "raced": Message(200, ("phone",), dismissed_at=201),
        },
        pushes={"sent": [Push(200, ("phone",))], "raced": [Push(200, ("phone",))]},
        results={
            "sent": [Result(201, "DONE", None), Result(300, "DONE", None)],
            "cancelled": [Result(199, "DISMISSED", "cancelled")],
            "raced": [Result(202, "DONE", None)],
        },
        documents={"live": Document("new", ["photo"]), "binned": Document("old", [], True)},
        api_answers={"save 200": 5, "save 503": 1, "confirm-stale 409": 1},
        kept_objects={"private"},
        kept_blocks={"block"},
        delete_requests={"allowed": "DONE", "forbidden": "FAILED"},
        delete_results={
            "allowed": [Result(1, "DONE", None)],
            "forbidden": [Result(1, "FAILED", "not allowed")],
        },
        bad_records={"bad-0": ("scheduler",)},
        letters=[Letter("scheduler", "bad-0", "not JSON")],
        excesses=[Excess("a frame", "a refusal", "a refusal", 0.1)],
        ending=Ending(
            replicas={"scheduler-1": sample(1000)},
            snapshots={"read-fanout-1": {7: {"ann": 3}}},
            listed={"live": "new"},
            objects={"new", "photo", "private"},
            blocks={"block"},
        ),
    )


def frames(history):
    return history.clients[0].connections[0].frames


def reported(name, status, reason=None):
    return lambda h: h.results.update({name: [Result(202, status, reason)]})


def sent(name, *times, devices=("phone",)):
    return lambda h: h.pushes.update({name: [Push(at, devices) for at in times]})


def closed(*times):
    sockets = [Connection("read-fanout-1", [snapshot(ann=3)], at, 1012) for at in times]
    return lambda h: h.clients[0].connections.extend(sockets)


def soaked(growth_per_second):
    def change(history):
        history.soak = 2000, 2600
        history.samples += [
            sample(2000 + n, size=(100 if n > 100 else 50) * MIB + n * growth_per_second)
            for n in range(600)
        ]

    return change


def repeated_in_a_roll(history):
    history.faults.append(Fault("fcm-timeout", "fcm", 890, 899))
    sent("sent", 900, 901)(history)


def ready_on_thawing(history):
    history.faults.append(Fault("freeze", "scheduler-1", 99, 130))
    history.samples.append(sample(131))


BREACHES = {
    "markers_only_rise": [
        lambda h: frames(h).append(read(ann=2)),
        lambda h: frames(h).append(read(ann=3)),
        lambda h: frames(h).append(snapshot(ann=2)),
        lambda h: frames(h).pop(0),
    ],
    "clients_end_on_true_markers": [
        lambda h: h.clients[0].connections.clear(),
        lambda h: frames(h).append(read(ann=4)),
        lambda h: frames(h).append(Frame(8, True, (("ann", 1),))),
    ],
    "snapshots_are_true": [
        lambda h: h.ending.snapshots["read-fanout-1"].clear(),
        lambda h: h.ending.snapshots["read-fanout-1"][7].update(ann=2),
        lambda h: h.ending.snapshots["read-fanout-1"][7].update(gone=2),
    ],
    "withdrawn_members_stay_out": [
        lambda h: h.leavers[0].knocks.append(Knock("gateway", 9, 10, True))
    ],
    "withdrawals_take_effect": [
        lambda h: h.leavers[0].knocks.pop(),
        lambda h: setattr(h.leavers[0], "socket_open", True),
    ],
    "sockets_close_gradually": [
        closed(*[903.01] * 20),
        lambda h: setattr(h.clients[0].connections[0], "close_code", 1006),
    ],
    "every_message_finishes": [lambda h: h.results.pop("sent")],
    "one_final_state": [lambda h: h.results["raced"].append(Result(9, "FAILED", None))],
    "final_states_are_true": [
        sent("cancelled", 205),
        sent("sent"),
        sent("raced"),
        sent("sent", 200, devices=()),
        reported("sent", "FAILED", "outcome_unknown"),
        reported("sent", "EXPIRED"),
        reported("cancelled", "DONE"),
        reported("raced", "DISMISSED"),
        reported("raced", "FAILED", "parked"),
        reported("invented", "DONE"),
    ],
    "pushes_go_where_and_when_due": [
        sent("sent", 199),
        sent("sent", 200, devices=("phone", "tablet")),
        sent("invented", 200),
    ],
    "pushes_repeat_only_after_a_cut": [
        sent("sent", 200, 510),
        sent("sent", 495, 499),
        sent("sent", 499, 520, 521),
        repeated_in_a_roll,
    ],
    "current_thumbnails_are_served": [lambda h: h.vanished.append("new")],
    "the_api_answers_as_documented": [
        lambda h: h.api_answers.update({"save 500": 1}),
        lambda h: h.api_answers.update({"save 404": 1}),
        lambda h: h.api_answers.update({"confirm-stale 200": 1}),
    ],
    "documents_show_their_thumbnail": [
        lambda h: h.ending.listed.clear(),
        lambda h: h.ending.listed.update(live="old"),
        lambda h: h.ending.listed.update(binned=None),
    ],
    "nothing_live_is_deleted": [
        lambda h: h.ending.objects.remove("new"),
        lambda h: h.ending.objects.remove("photo"),
        lambda h: h.ending.objects.remove("private"),
        lambda h: h.ending.blocks.clear(),
    ],
    "nothing_retired_remains": [
        lambda h: h.ending.objects.add("old"),
        lambda h: h.ending.blocks.add("doomed"),
    ],
    "every_delete_is_answered": [lambda h: h.delete_results.pop("allowed")],
    "delete_answers_are_true": [
        lambda h: h.delete_results["allowed"].append(Result(2, "FAILED", "timeout")),
        lambda h: h.delete_results["forbidden"].append(Result(2, "DONE", None)),
    ],
    "good_records_are_not_dead_lettered": [
        lambda h: h.letters.append(Letter("scheduler", "group", "postgres is down"))
    ],
    "bad_records_are_dead_lettered": [
        lambda h: h.letters.clear(),
        lambda h: setattr(h.letters[0], "cause", ""),
    ],
    "excess_is_refused_quickly": [
        lambda h: setattr(h.excesses[0], "answer", "room for all of it"),
        lambda h: setattr(h.excesses[0], "seconds", 25),
    ],
    "readiness_tells_the_truth": [
        lambda h: h.samples.append(sample(135, up=())),
        lambda h: h.samples.append(sample(135, ready=False)),
    ],
    "every_replica_recovers": [
        lambda h: h.ending.replicas.update({"scheduler-1": None}),
        lambda h: h.ending.replicas.update({"scheduler-1": sample(1, ready=False)}),
        lambda h: h.ending.replicas.update({"scheduler-1": sample(1, alarms=("lag 3",))}),
    ],
    "processes_end_only_when_told": [
        lambda h: h.exits.append(Exit("thumbnail-2", 50, 0, False)),
        lambda h: setattr(h.exits[1], "code", 1),
    ],
    "memory_stays_flat": [soaked(30_000)],
    "the_system_comes_to_rest": [
        lambda h: setattr(h, "ending", None),
        lambda h: setattr(h, "obstacle", "the API does not answer"),
    ],
}

ALLOWED = {
    "nothing": lambda h: None,
    "a repeat across a crash": sent("sent", 499, 520),
    "a cancel that beat a late send": lambda h: (
        sent("raced")(h),
        reported("raced", "DISMISSED")(h),
    ),
    "a cancel after an attempt of unknown outcome": reported("raced", "FAILED", "outcome_unknown"),
    "an admission under way during the first refusal": lambda h: h.leavers[0].knocks.append(
        Knock("gateway", 3.5, 5, True)
    ),
    "a new subscription that starts lower": lambda h: h.clients[0].connections.append(
        Connection("read-fanout-2", [snapshot(ann=1)])
    ),
    "sockets closed over a second": closed(*(903 + n / 20 for n in range(20))),
    "memory that grows only while warming up": soaked(1000),
    "stale readiness just after a freeze": ready_on_thawing,
}


@pytest.mark.parametrize(
    ("rule", "change"),
    [
        pytest.param(rule, change, id=f"{rule}-{number}")
        for rule, changes in BREACHES.items()
        for number, change in enumerate(changes)
    ],
)
def test_a_breach_is_found_by_its_own_rule_alone(rule, change):
    history = sound()
    change(history)
    assert {violation.rule for violation in checker.check(history)} == {rule}


@pytest.mark.parametrize("change", ALLOWED.values(), ids=ALLOWED)
def test_what_the_contract_allows_is_no_violation(change):
    history = sound()
    change(history)
    assert checker.check(history) == []


def test_every_rule_is_shown_to_fail_and_is_documented():
    rules = {rule.__name__ for rule in (*checker.ALWAYS, *checker.AT_REST)}
    assert rules | {"the_system_comes_to_rest"} == set(BREACHES)
    page = (Path(__file__).parents[1] / "docs" / "fault-suite.md").read_text()
    assert [rule for rule in BREACHES if f"`{rule}`" not in page] == []


def test_repeats_are_counted():
    history = sound()
    sent("sent", 499, 504, 520)(history)
    assert pushes.duplicates(history) == 2


def test_a_saved_history_reads_back():
    assert msgspec.json.decode(msgspec.json.encode(sound()), type=History) == sound()


def test_the_suite_loads_no_code_of_the_services():
    script = "import sys, chaos.run, chaos.report; print(*sys.modules)"
    loaded = subprocess.check_output(
        [sys.executable, "-c", script], cwd=Path(__file__).parents[1], text=True
    ).split()
    assert "chaos.checker" in loaded
    assert [name for name in loaded if name.startswith("aftercommit")] == []


@pytest.mark.parametrize("seed", range(20))
def test_the_full_plan_is_seeded_large_enough_and_leaves_no_fault_out(seed):
    rounds = plan.full(Random(seed))
    assert rounds == plan.full(Random(seed)) != plan.full(Random(seed + 1))
    steps = [step for each in rounds for lane in each.lanes for step in lane]
    assert len(steps) >= 200
    assert sum(each.events for each in rounds) >= 1_000_000
    struck = {(step.kind, step.target.rstrip("-12")) for step in steps}
    for service in ("read-fanout", "scheduler", "thumbnail", "outbox-worker"):
        for kind in ("kill", "term", "freeze", "hang", "cut", "add-replica", "replay", "roll"):
            assert (kind, service) in struck
    for server in ("kafka", "connect", "postgres", "redis", "mongodb", "s3"):
        assert {("kill", server), ("restart", server)} <= struck
    others = {"empty", "add-partition", "malformed", "oversized", "nested", "excess"}
    assert others | {"fcm-errors", "fcm-throttle", "fcm-timeout"} <= {kind for kind, _ in struck}
