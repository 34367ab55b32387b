"""The reference pages that are generated from the code."""

from pathlib import Path

from deploy.reference import asyncapi, metrics, settings

DOCS = Path(__file__).resolve().parents[2] / "docs"


def pages() -> dict[Path, str]:
    return {
        DOCS / "settings.md": settings.page(),
        DOCS / "metrics.md": metrics.page(),
        DOCS / "asyncapi.yaml": asyncapi.page(),
    }
