"""The promises of read-fanout, and those of a withdrawal."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from chaos.checker.times import clock
from chaos.history import Ending, History, Markers

RESTARTING = 1012
SOCKETS_TO_JUDGE = 20
SHORTEST_SPREAD_SECONDS = 0.25


def markers_only_rise(history: History) -> Iterator[str]:
    """On one subscription a READ is above all before it, and a SNAPSHOT is below none."""
    for client in history.clients:
        for connection in client.connections:
            seen: Markers = {}
            for frame in connection.frames:
                where = f"{client.name} on {connection.gateway}, room {frame.room}"
                if frame.room not in seen and not frame.snapshot:
                    yield f"{where}: a READ came before the SNAPSHOT"
                known = seen.setdefault(frame.room, {})
                for reader, message in frame.reads:
                    before = known.get(reader, -1)
                    if message < before or (message == before and not frame.snapshot):
                        kind = "SNAPSHOT" if frame.snapshot else "READ"
                        yield f"{where}: a {kind} took {reader} from {before} to {message}"
                    known[reader] = max(before, message)


def clients_end_on_true_markers(history: History, ending: Ending) -> Iterator[str]:
    gone = {leaver.member for leaver in history.leavers}
    for client in history.clients:
        highest: Markers = defaultdict(dict)
        for connection in client.connections:
            for frame in connection.frames:
                known = highest[frame.room]
                for reader, message in frame.reads:
                    if reader not in gone and message > known.get(reader, -1):
                        known[reader] = message
        for room in {*client.rooms, *highest}:
            true = _without(history.markers, room, gone) if room in client.rooms else {}
            yield from _differences(f"{client.name}, room {room}", highest[room], true)


def snapshots_are_true(history: History, ending: Ending) -> Iterator[str]:
    """A new subscription gets every marker but those of withdrawn readers."""
    gone = {leaver.member for leaver in history.leavers}
    for gateway, snapshots in ending.snapshots.items():
        for room in history.markers:
            true = _without(history.markers, room, gone)
            yield from _differences(f"{gateway}, room {room}", snapshots.get(room, {}), true)


def withdrawn_members_stay_out(history: History) -> Iterator[str]:
    """Once any replica has refused a token, no replica of that service takes it."""
    for leaver in history.leavers:
        refused_at: dict[str, float] = {}
        for knock in sorted(leaver.knocks, key=lambda knock: knock.ended):
            if not knock.admitted:
                refused_at.setdefault(knock.door, knock.ended)
            elif knock.started > refused_at.get(knock.door, knock.started):
                yield f"the {knock.door} let {leaver.member} back in at {clock(knock.ended)}"


def withdrawals_take_effect(history: History, ending: Ending) -> Iterator[str]:
    for leaver in history.leavers:
        if leaver.socket_open:
            yield f"{leaver.member} still has a socket"
        refusing = {knock.door for knock in leaver.knocks if not knock.admitted}
        for door in sorted({"gateway", "thumbnail"} - refusing):
            yield f"the {door} has not refused {leaver.member}"


def sockets_close_gradually(history: History) -> Iterator[str]:
    for fault in history.faults:
        if fault.kind != "roll" or fault.ended is None:
            continue
        closes = [
            (connection.closed_at, connection.close_code)
            for client in history.clients
            for connection in client.connections
            if connection.gateway == fault.target
            and connection.frames
            and connection.closed_at is not None
            and fault.started <= connection.closed_at <= fault.ended
        ]
        where = f"{fault.target}, stopped at {clock(fault.started)},"
        if codes := {code for _, code in closes} - {RESTARTING}:
            yield f"{where} closed sockets with {codes} instead of {RESTARTING}"
        times = sorted(at for at, _ in closes)
        if len(times) >= SOCKETS_TO_JUDGE and times[-1] - times[0] < SHORTEST_SPREAD_SECONDS:
            yield f"{where} closed {len(times)} sockets within {times[-1] - times[0]:.3f} s"


def _without(markers: Markers, room: int, gone: Collection[str]) -> dict[str, int]:
    return {reader: at for reader, at in markers.get(room, {}).items() if reader not in gone}


def _differences(where: str, found: dict[str, int], true: dict[str, int]) -> Iterator[str]:
    if found != true:
        for reader in sorted({*found, *true}):
            if found.get(reader) != true.get(reader):
                yield f"{where}: {reader} is at {found.get(reader)}, not {true.get(reader)}"
