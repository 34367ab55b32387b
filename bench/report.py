"""Turns the result files into the tables of docs/benchmarks.md and the README."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from bench.catalog import TARGETS, UNTARGETED, Benchmark, Target
from bench.results import Results, Table, is_met


def number(value: float) -> str:
    """Three significant digits, which is more than two runs agree on."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{rounded:g}"


def times(ratio: float) -> str:
    return f"{ratio:.2f}x"


def markdown(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def figures_table(table: Table) -> str:
    columns = list(dict.fromkeys(column for figures in table.values() for column in figures))
    return markdown(
        ["", *columns],
        (
            [row, *(number(figures[column]) if column in figures else "" for column in columns)]
            for row, figures in table.items()
        ),
    )


def targets_table(ratios: dict[str, Any], targets: Iterable[Target] = TARGETS) -> str:
    headings = ["key", "unit", "Aftercommit", "peer", "beside", "ratio", "target", "result"]
    return markdown(headings, (_target_row(target, ratios.get(target.key)) for target in targets))


def _target_row(target: Target, entry: dict[str, Any] | None) -> list[str]:
    goal = f"{target.ratio:g}x"
    if target.over_floor is not None:
        goal += f", or within {target.over_floor:g}x of the floor"
    if entry is None:
        return [f"`{target.key}`", target.unit, "", "", target.peer, "", goal, "not measured"]
    ours, peer = number(entry["ours"]), number(entry["peer"])
    result = "met" if is_met(target, entry) else "**missed**"
    return [f"`{target.key}`", target.unit, ours, peer, target.peer, _ratio(entry), goal, result]


def _ratio(entry: dict[str, Any]) -> str:
    floor = f" ({times(entry['over_floor'])} the floor)" if "over_floor" in entry else ""
    return times(entry["ratio"]) + floor


def _headlines(ratios: dict[str, Any]) -> str:
    rows = (
        [
            target.work,
            f"{number(entry['ours'])} {target.unit}",
            target.peer,
            times(entry["ratio"]) + ("" if is_met(target, entry) else ", **target missed**"),
        ]
        for target in TARGETS
        if (entry := ratios.get(target.key))
    )
    return markdown(["Work", "Aftercommit", "Beside", "Better by"], rows)


def _sections(benchmarks: Iterable[Benchmark], details: dict[str, Any]) -> str:
    """A section for each measured key. Keys that share a method state it once."""
    parts: list[str] = []
    for benchmark in benchmarks:
        if entry := details.get(benchmark.key):
            parts.append(f"### `{benchmark.key}`: {benchmark.work}")
            if entry["method"] not in parts:
                parts.append(entry["method"])
            if entry["table"]:
                parts.append(figures_table(entry["table"]))
    return "\n\n".join(parts)


def _machines(details: dict[str, Any]) -> str:
    dates = {entry["hardware"]: entry["date"] for entry in details.values()}
    return "\n".join(f"Measured on {date}: {machine}." for machine, date in dates.items())


def replace_block(text: str, name: str, body: str) -> str:
    """Put `body` between `<!-- bench:name -->` and `<!-- /bench:name -->`."""
    pattern = re.compile(rf"(<!-- bench:{name} -->).*?(<!-- /bench:{name} -->)", re.DOTALL)
    replaced, found = pattern.subn(lambda match: f"{match[1]}\n{body}\n{match[2]}", text)
    if not found:
        raise ValueError(f"the page has no <!-- bench:{name} --> block")
    return replaced


def rewrite_page(page: Path, results: Results) -> None:
    details = results.details()
    text = page.read_text()
    for name, body in {
        "targets": f"{targets_table(results.ratios())}\n\n{_machines(details)}",
        "details": _sections(TARGETS, details),
        "untargeted": _sections(UNTARGETED, details),
    }.items():
        text = replace_block(text, name, body)
    page.write_text(text)


def rewrite_readme(readme: Path, results: Results) -> None:
    readme.write_text(replace_block(readme.read_text(), "headlines", _headlines(results.ratios())))
