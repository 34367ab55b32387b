"""Compares what went in with what came out. It does no I/O, and shares no code with the services.

A rule is a function that yields one sentence for each breach, and is named after its promise.
"""

from collections.abc import Callable, Iterator

from msgspec import Struct

from chaos.checker import operations, pushes, receipts, records, storage
from chaos.history import Ending, History

ALWAYS: list[Callable[[History], Iterator[str]]] = [
    receipts.markers_only_rise,
    receipts.withdrawn_members_stay_out,
    receipts.sockets_close_gradually,
    pushes.one_final_state,
    pushes.final_states_are_true,
    pushes.pushes_go_where_and_when_due,
    pushes.pushes_repeat_only_after_a_cut,
    storage.current_thumbnails_are_served,
    storage.the_api_answers_as_documented,
    storage.delete_answers_are_true,
    records.good_records_are_not_dead_lettered,
    records.excess_is_refused_quickly,
    operations.readiness_tells_the_truth,
    operations.processes_end_only_when_told,
    operations.memory_stays_flat,
]

AT_REST: list[Callable[[History, Ending], Iterator[str]]] = [
    operations.every_replica_recovers,
    receipts.clients_end_on_true_markers,
    receipts.snapshots_are_true,
    receipts.withdrawals_take_effect,
    pushes.every_message_finishes,
    storage.documents_show_their_thumbnail,
    storage.nothing_live_is_deleted,
    storage.nothing_retired_remains,
    storage.every_delete_is_answered,
    records.bad_records_are_dead_lettered,
]


class Violation(Struct):
    rule: str
    detail: str


def unsettled(history: History) -> list[Violation]:
    """What is not yet so, of all that must come true once the load and the faults have stopped."""
    if history.obstacle or history.ending is None:
        return [Violation("the_system_comes_to_rest", history.obstacle or "nothing was observed")]
    ending = history.ending
    return [Violation(rule.__name__, text) for rule in AT_REST for text in rule(history, ending)]


def check(history: History) -> list[Violation]:
    broken = [Violation(rule.__name__, text) for rule in ALWAYS for text in rule(history)]
    return broken + unsettled(history)
