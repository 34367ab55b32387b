"""The alerts, the dashboard and the runbook agree with the code and with each other."""

import json
import re
import shutil
import tempfile
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from aftercommit_common.settings import PREFIX
from deploy.reference import metrics
from deploy.reference.services import SERVICES, package
from devstack import web
from devstack.folders import ROOT, TOOLS, locked
from tests.deployments import replicas, run, setting_names

MONITORING = ROOT / "deploy" / "monitoring"
GROUPS = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"]
RULES = {rule["alert"]: rule for group in GROUPS for rule in group["rules"]}
PANELS = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
PANEL_QUERIES = [target["expr"] for panel in PANELS for target in panel.get("targets", [])]
QUERIES = [*PANEL_QUERIES, *(rule["expr"] for rule in RULES.values())]
RUNBOOK = (ROOT / "docs" / "runbook.md").read_text()
MANUAL = RUNBOOK + "".join((ROOT / "docs" / f).read_text() for f in ("deploy.md", "operating.md"))
PACKAGES = {*map(package, SERVICES), "aftercommit_common"}
METRIC = re.compile(r"\baftercommit_\w+")


@pytest.fixture(scope="module")
def promtool():
    """conda-forge's Prometheus lacks it. Installing Debian's would start a server, so unpack it."""
    if on_path := shutil.which("promtool"):
        return on_path
    assert shutil.which("apt-get"), "Put promtool, which comes with Prometheus, on PATH."
    unpacked = TOOLS / "promtool"
    with locked(TOOLS / "promtool.lock"), tempfile.TemporaryDirectory(dir=TOOLS) as scratch:
        if not unpacked.exists():
            # Package lists of its own, which need no root and cannot be missing or stale.
            own = [f"--option=Dir::{kind}={scratch}" for kind in ("State::Lists", "Cache")]
            run("apt-get", *own, "update")
            split_off = run("apt-cache", *own, "pkgnames", "promtool").strip()  # since Debian 13
            run("apt-get", *own, "download", split_off or "prometheus", cwd=scratch)
            run("dpkg", "--extract", next(Path(scratch).glob("*.deb")), scratch)
            Path(scratch, "usr/bin/promtool").rename(unpacked)
    return unpacked


def series():
    """The labels of each series that the services expose."""
    found = {}
    for metric in (one for section in metrics.declared().values() for one in section):
        suffixes = ["_bucket", "_sum", "_count"] if metric.type == "histogram" else [""]
        for suffix in suffixes:
            found[metric.name + suffix] = {*metric.labels, *(["le"] if suffix == "_bucket" else [])}
    return found


def test_rules_are_valid_and_fire_when_they_should(promtool):
    run(promtool, "check", "rules", "alerts.yaml", cwd=MONITORING)
    run(promtool, "test", "rules", "alerts.test.yaml", cwd=MONITORING)


def test_every_alert_has_a_case_in_which_it_fires():
    cases = (MONITORING / "alerts.test.yaml").read_text()
    assert set(re.findall(r'alertname="(\w+)"', cases)) == RULES.keys()


def test_dashboard_queries_parse(promtool, tmp_path):
    rules = [
        {"record": f"panel{number}", "expr": query.replace("$__rate_interval", "1m")}
        for number, query in enumerate(PANEL_QUERIES)
    ]
    (tmp_path / "rules.yaml").write_text(yaml.dump({"groups": [{"name": "all", "rules": rules}]}))
    assert f"{len(rules)} rules found" in run(promtool, "check", "rules", tmp_path / "rules.yaml")


def test_queries_use_only_metrics_and_labels_that_exist():
    exposed = series()
    for query in QUERIES:
        if names := set(METRIC.findall(query)):
            assert names <= exposed.keys(), query
            grouped = re.findall(r"\w+", " ".join(re.findall(r"\b(?:by|on) \((.*?)\)", query)))
            matched = re.findall(r'(\w+)[=!]~?"', query)
            known = {"namespace", "job", "instance"}.union(*(exposed[name] for name in names))
            assert {*grouped, *matched} <= known, query


def test_alerts_and_runbook_entries_match_one_to_one():
    assert set(re.findall(r"^## (Aftercommit\w+)$", RUNBOOK, re.MULTILINE)) == RULES.keys()
    for name, rule in RULES.items():
        assert rule["annotations"]["runbook_url"] == f"docs/runbook.md#{name.lower()}"


def test_manual_names_only_real_settings():
    settings = set().union(*map(setting_names, SERVICES))
    assert set(re.findall(rf"\b{PREFIX}\w+", MANUAL)) <= settings


def scrape(system):
    urls = [replica.ops_url for replica in replicas(system, *SERVICES)]
    pages = [web.client().get(f"{url}/metrics").raise_for_status().text for url in urls]
    return [family for page in pages for family in text_string_to_metric_families(page)]


def test_running_services_expose_every_metric_that_is_named(full_stack):
    suffixes = {"counter": ["_total"], "histogram": ["", "_bucket", "_sum", "_count"]}
    served = {f.name + end for f in scrape(full_stack) for end in suffixes.get(f.type, [""])}
    named = re.findall(r"\b(?:aftercommit|process)_\w+", " ".join([*QUERIES, MANUAL]))
    assert set(named) - PACKAGES <= served


def test_a_counter_whose_first_increment_must_alert_is_exposed_before_it(full_stack):
    """increase() cannot see the increment with which a series begins."""
    samples = [sample for family in scrape(full_stack) for sample in family.samples]
    rules = [rule["expr"] for rule in RULES.values() if "offset" not in rule["expr"]]
    counters = re.findall(r"increase\((\w+)(.*?)\[", " ".join(rules))
    assert counters
    for name, matchers in counters:
        labels = dict(re.findall(r'(\w+)="(\w+)"', matchers))
        assert any(s.name == name and labels.items() <= s.labels.items() for s in samples), name


def test_runbook_explains_every_dependency(full_stack):
    families = [f for f in scrape(full_stack) if f.name == "aftercommit_dependency_up"]
    named = {sample.labels["dependency"] for family in families for sample in family.samples}
    assert "kafka" in named
    assert named <= set(re.findall(r"`([\w -]+)`", RUNBOOK))
