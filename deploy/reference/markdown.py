"""The shape that the generated pages share."""

from collections.abc import Iterable, Mapping, Sequence

NOTICE = "Generated from the code by `make docs`."


def tables(intro: str, columns: Sequence[str], sections: Mapping[str, Iterable[list[str]]]) -> str:
    lines = [f"<!-- {NOTICE} -->", "", intro.strip()]
    for title, rows in sections.items():
        lines += ["", f"## {title}", "", _row(columns), "|---" * len(columns) + "|"]
        lines += map(_row, rows)
    return "\n".join(lines) + "\n"


def codes(words: Iterable[object]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def _row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"
