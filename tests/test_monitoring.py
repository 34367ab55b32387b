"""The alerts, the dashboard and the runbook agree with the code and with each other."""

import json
import re
import shlex
import shutil
import tempfile
from importlib import import_module
from pathlib import Path

import click
import pytest
import yaml

from aftercommit_common.settings import PREFIX
from deploy.reference import metrics
from deploy.reference.services import SERVICES, package
from devstack.folders import ROOT, TOOLS, locked
from tests.deployments import run, setting_names

MONITORING = ROOT / "deploy" / "monitoring"
GROUPS = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"]
RULES = {rule["alert"]: rule for group in GROUPS for rule in group["rules"]}
PANELS = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
PANEL_QUERIES = [target["expr"] for panel in PANELS for target in panel.get("targets", [])]
RUNBOOK = (ROOT / "docs" / "runbook.md").read_text()
MANUAL = RUNBOOK + (ROOT / "docs" / "deploy.md").read_text()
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
            split_off = run("apt-cache", "pkgnames", "promtool").strip()  # since Debian 13
            run("apt-get", "download", split_off or "prometheus", cwd=scratch)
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
    for query in [*PANEL_QUERIES, *(rule["expr"] for rule in RULES.values())]:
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


def test_manual_names_only_real_metrics_and_settings():
    wheels = {package(service) for service in SERVICES} | {"aftercommit_common"}
    assert set(METRIC.findall(MANUAL)) - wheels <= series().keys()
    settings = set().union(*map(setting_names, SERVICES))
    assert set(re.findall(rf"\b{PREFIX}\w+", MANUAL)) <= settings


def parse(command, words):
    """Raises for a subcommand, option or choice that the command does not have."""
    while isinstance(command, click.Group):
        command, words = command.commands[words[0]], words[1:]
    command.make_context(command.name, words)


def test_runbook_commands_exist():
    lines = re.findall(r'(?:^|`)cli ("\$service"|[a-z-]+) ([^`|#\n]+)', RUNBOOK, re.MULTILINE)
    assert len(lines) > 15
    for named, arguments in lines:
        with_outbox = SERVICES[1:] if arguments.startswith("failed") else SERVICES
        for service in [named] if named in SERVICES else with_outbox:
            parse(import_module(f"{package(service)}.cli").main, shlex.split(arguments))
