"""The rule that keeps a subscription's READs rising, whatever Redis says."""

import json
import random

from aftercommit_read_fanout.gateway.view import View

from .harness import ANN, BOB, new_member


def entries(markers):
    return "".join(f"{reader}{n:020d}{0:013d}" for reader, n in markers.items()).encode()


def message(frame):
    return json.loads(frame[frame.index(b'{"type"') :])


def test_no_history_makes_a_read_repeat_or_go_backwards_and_the_client_converges():
    for seed in range(200):
        rng, view = random.Random(seed), View(7)
        highest, shown = {}, {}
        for _ in range(40):
            some = {reader: rng.randrange(12) for reader in (ANN, BOB) if rng.random() < 0.7}
            frames = []
            if rng.random() < 0.15:
                view.load(entries(some))
                frames.append(view.snapshot())
            elif rng.random() < 0.15:
                view.apply(b"-" + ANN.encode())
                some = {}
            elif some:
                view.apply(entries(some))
            for frame in map(message, frames + view.pending):
                for read in frame.get("reads", [frame]):
                    reader, number = read["public_uuid"], read["message_no"]
                    assert frame["type"] == "SNAPSHOT" or number > highest.get(reader, -1)
                    highest[reader], shown[reader] = max(number, highest.get(reader, -1)), number
            view.pending.clear()
            now = {r["public_uuid"]: r["message_no"] for r in message(view.snapshot())["reads"]}
            assert now.items() <= shown.items()
            assert all(now[reader] >= n for reader, n in some.items())


def test_readers_who_come_back_lower_together_cost_one_snapshot():
    view, readers = View(7), [new_member() for _ in range(50)]
    view.load(entries(dict.fromkeys(readers, 9)))
    view.load(b"")
    view.apply(entries(dict.fromkeys(readers, 3)))
    (frame,) = map(message, view.pending)
    assert frame["reads"] == [{"public_uuid": reader, "message_no": 3} for reader in readers]
