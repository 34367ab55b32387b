"""docs/metrics.md, from each package's metrics.py."""

from importlib import import_module
from typing import NamedTuple

from prometheus_client.metrics import MetricWrapperBase

from deploy.reference import markdown
from deploy.reference.services import SERVICES, package

_INTRO = """
# Metrics

Each replica serves these at `/metrics` on its `OPS_PORT`, with Python's `process_*` metrics. The
[alerts](runbook.md) and the dashboard in `deploy/monitoring/` expect the scrape to add
`job="aftercommit-<service>"`, as the chart's ServiceMonitor does.

A gauge that is read from PostgreSQL or Redis has the same value on every replica, so take its
`max`, not its `sum`. A histogram has the usual `_bucket`, `_sum` and `_count` series.
"""
_MODULES = {
    "Every service": "aftercommit_common.metrics",
    "The outboxes of scheduler, thumbnail and outbox-worker": "aftercommit_common.outbox.metrics",
    **{service: f"{package(service)}.metrics" for service in SERVICES},
}


class Metric(NamedTuple):
    name: str
    type: str
    labels: tuple[str, ...]
    help: str


def declared() -> dict[str, list[Metric]]:
    """The metrics of each section, named as Prometheus stores them."""
    return {
        title: [
            Metric(
                family.name + ("_total" if family.type == "counter" else ""),
                family.type,
                tuple(value._labelnames),
                family.documentation,
            )
            for value in vars(import_module(module)).values()
            if isinstance(value, MetricWrapperBase)
            for family in value.describe()
        ]
        for title, module in _MODULES.items()
    }


def page() -> str:
    sections = {
        title: [[f"`{m.name}`", m.type, markdown.codes(m.labels), m.help] for m in metrics]
        for title, metrics in declared().items()
    }
    return markdown.tables(_INTRO, ["Name", "Type", "Labels", "Meaning"], sections)
