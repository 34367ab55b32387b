"""What every service promises its operator."""

import math
from collections import defaultdict
from collections.abc import Iterator
from statistics import median

from chaos.checker.times import clock
from chaos.history import Ending, History, Sample

NOTICE_SECONDS = 20
"""How long a replica may take to see an outage."""
GROWTH_BYTES = 8 * 2**20


def readiness_tells_the_truth(history: History) -> Iterator[str]:
    samples = _by_replica(history)
    for outage in history.outages:
        for replica in outage.replicas:
            lies = (
                sample
                for sample in samples[replica]
                if outage.started + NOTICE_SECONDS <= sample.at <= outage.ended
                and claims_up(sample, outage.dependency)
                and not _just_thawed(history, sample)
            )
            if lie := next(lies, None):
                said = "was ready" if lie.ready else "called it up"
                since = f"{outage.dependency} was out from {clock(outage.started)}"
                yield f"{since}, and {replica} {said} at {clock(lie.at)}"


def claims_up(sample: Sample, dependency: str) -> bool:
    return sample.ready or dependency in sample.up


def every_replica_recovers(history: History, ending: Ending) -> Iterator[str]:
    for replica, sample in ending.replicas.items():
        if sample is None:
            yield f"{replica} does not answer"
        elif not sample.ready or sample.alarms:
            yield f"{replica} is {'' if sample.ready else 'not '}ready, with {list(sample.alarms)}"


def processes_end_only_when_told(history: History) -> Iterator[str]:
    """And in a rolling restart, where nothing is in the way of a drain, they end cleanly."""
    rolls = [fault for fault in history.faults if fault.kind == "roll"]
    for end in history.exits:
        rolled = any(
            roll.target == end.replica and roll.started <= end.at <= (roll.ended or math.inf)
            for roll in rolls
        )
        if not end.asked or (rolled and end.code != 0):
            yield f"{end.replica} ended with {end.code} at {clock(end.at)}"


def memory_stays_flat(history: History) -> Iterator[str]:
    for replica, (early, late) in soak_memory(history).items():
        if late > early + GROWTH_BYTES:
            yield f"{replica} grew from {early / 2**20:.0f} MiB to {late / 2**20:.0f} MiB"


def soak_memory(history: History) -> dict[str, tuple[float, float]]:
    """Each replica's median resident bytes in the second fifth of the soak, and in the last."""
    if history.soak is None:
        return {}
    started, ended = history.soak
    memory = {}
    for replica, samples in _by_replica(history).items():
        fifths = defaultdict(list)
        for sample in samples:
            fifths[(sample.at - started) // ((ended - started) / 5)].append(sample.resident_bytes)
        if fifths[1] and fifths[4]:
            memory[replica] = median(fifths[1]), median(fifths[4])
    return memory


def _by_replica(history: History) -> dict[str, list[Sample]]:
    samples = defaultdict(list)
    for sample in history.samples:
        samples[sample.replica].append(sample)
    return samples


def _just_thawed(history: History, sample: Sample) -> bool:
    """A frozen process sees nothing, so its time to notice starts again."""
    return any(
        fault.kind == "freeze"
        and fault.target == sample.replica
        and fault.started - NOTICE_SECONDS <= sample.at
        and sample.at <= (fault.ended or math.inf) + NOTICE_SECONDS
        for fault in history.faults
    )
