"""What a run leaves behind: a summary for programs and people, and the history."""

from collections import Counter
from pathlib import Path

import msgspec

from chaos import checker
from chaos.checker import operations, pushes
from chaos.checker.times import clock
from chaos.history import History

_SHOWN_PER_RULE = 5


class Report(msgspec.Struct):
    seed: int
    faults: int
    events: int
    violations: int
    duplicate_pushes: int
    plan: str
    seconds: int
    messages: int
    faults_by_kind: dict[str, int]
    violations_by_rule: dict[str, int]
    examples: list[checker.Violation]
    soak_memory_mib: dict[str, list[float]]

    def __str__(self) -> str:
        lines = [f"{example.rule}: {example.detail}" for example in self.examples]
        lines += [
            f"{count:,} violations of {rule}" for rule, count in self.violations_by_rule.items()
        ]
        lines.append(
            f"Seed {self.seed}: {self.faults} faults, {self.events:,} events,"
            f" {self.violations:,} violations, {self.duplicate_pushes:,} duplicate pushes"
            f" among {self.messages:,} messages, {self.seconds} s"
        )
        return "\n".join(lines)


def summarise(history: History, plan: str, seed: int, seconds: float) -> Report:
    violations = checker.check(history)
    by_rule: Counter[str] = Counter()
    examples = []
    for violation in violations:
        by_rule[violation.rule] += 1
        if by_rule[violation.rule] <= _SHOWN_PER_RULE:
            examples.append(violation)
    return Report(
        seed=seed,
        faults=len(history.faults),
        events=history.events,
        violations=len(violations),
        duplicate_pushes=pushes.duplicates(history),
        plan=plan,
        seconds=round(seconds),
        messages=len(history.messages),
        faults_by_kind=dict(sorted(Counter(fault.kind for fault in history.faults).items())),
        violations_by_rule=dict(by_rule),
        examples=examples,
        soak_memory_mib={
            replica: [round(size / 2**20, 1) for size in sizes]
            for replica, sizes in operations.soak_memory(history).items()
        },
    )


def keep(history: History, folder: Path) -> None:
    (folder / "history.json").write_bytes(msgspec.json.encode(history))
    (folder / "faults.log").write_text(
        "".join(
            f"{clock(f.started)} to {clock(f.ended) if f.ended else '?'} {f.kind} {f.target}\n"
            for f in history.faults
        )
    )
