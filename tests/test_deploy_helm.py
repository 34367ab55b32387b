"""The chart, rendered by Helm and checked against Kubernetes' schemas and the code."""

import json
import os
import re
from unittest import mock

import kubernetes_validate
import pytest
import yaml

from aftercommit_common.kafka.commands import topic_config
from aftercommit_common.settings import load
from deploy.reference.services import SERVICES, settings_class
from devstack.folders import DEFINITIONS, ROOT
from tests.deployments import run, setting_names, tool

CHART = ROOT / "deploy" / "helm" / "aftercommit"
EXAMPLES = ROOT / "deploy" / "helm" / "examples"
TOPICS = {t["name"]: t for t in yaml.safe_load((DEFINITIONS / "topics.yaml").read_text())["topics"]}
CUSTOM_KINDS = {"ScaledObject", "ServiceMonitor", "KafkaTopic", "KafkaConnector", "PrometheusRule"}
MONITORING = (
    "--set-file=monitoring.rules=deploy/monitoring/alerts.yaml",
    "--set-file=monitoring.dashboard=deploy/monitoring/dashboard.json",
)
SECRET_VALUES = {
    "AFTERCOMMIT_DATABASE_URL": "postgresql://db/aftercommit",
    "AFTERCOMMIT_REDIS_URL": "redis://redis",
    "AFTERCOMMIT_MONGO_URL": "mongodb://mongo",
}


def render(example, *options, **values):
    """The release's resources, by kind and name."""
    files = ("--values", EXAMPLES / f"{example}.yaml", "--values", "-")
    command = (tool("helm"), "template", example, CHART, *files, *options)
    found = [one for one in yaml.safe_load_all(run(*command, input=json.dumps(values))) if one]
    resources = {(one["kind"], one["metadata"]["name"]): one for one in found}
    assert len(resources) == len(found)
    return resources


def pod_of(resource):
    return resource["spec"]["template"]["spec"]


def container_of(resource):
    (container,) = pod_of(resource)["containers"]
    return container


def env_of(resource):
    return {one["name"]: one["value"] for one in container_of(resource)["env"]}


def settings_of(service):
    """What the service makes of its example's environment."""
    env = env_of(render(service)["Deployment", service]) | SECRET_VALUES
    if "AFTERCOMMIT_FCM_CREDENTIALS" in env:
        env["AFTERCOMMIT_FCM_CREDENTIALS"] = __file__
    with mock.patch.dict(os.environ, env, clear=True):
        return load(settings_class(service))


@pytest.mark.parametrize("example", [*SERVICES, "shared"])
def test_release_is_valid(example):
    options = MONITORING if example == "shared" else ()
    run(tool("helm"), "lint", "--strict", CHART, "--values", EXAMPLES / f"{example}.yaml", *options)
    for (kind, _), resource in render(example, *options).items():
        if kind not in CUSTOM_KINDS:
            kubernetes_validate.validate(resource, "1.33", strict=True)


def test_every_option_at_once_is_valid():
    resources = render(
        "thumbnail",
        image={"digest": "sha256:" + "0" * 64, "pullSecrets": ["pull"]},
        secretFiles=["kafka-user", "kafka-ca"],
        serviceAccount={"name": "existing"},
        podLabels={"team": "docs"},
        podAnnotations={"example.com/note": "a: b"},
        nodeSelector={"pool": "general"},
        tolerations=[{"key": "spot", "operator": "Exists"}],
        priorityClassName="high",
        podDisruptionBudget={"maxUnavailable": "25%"},
        http={"type": "LoadBalancer", "annotations": {"example.com/internal": "true"}},
        serviceMonitor={"enabled": False},
    )
    for resource in resources.values():
        kubernetes_validate.validate(resource, "1.33", strict=True)
    migration = resources["Job", "thumbnail-migrate"]
    assert pod_of(migration)["serviceAccountName"] == "existing"
    assert container_of(migration)["image"].endswith("thumbnail@sha256:" + "0" * 64)


def test_releases_share_no_resource_so_each_upgrades_alone():
    names = [name for example in [*SERVICES, "shared"] for name in render(example)]
    assert len(names) == len(set(names))


@pytest.mark.parametrize("service", SERVICES)
def test_pods_are_confined_and_get_real_settings(service):
    workloads = [one for (kind, _), one in render(service).items() if kind in ("Deployment", "Job")]
    assert len(workloads) == (1 if service == "read-fanout" else 2)
    for workload in workloads:
        pod, container = pod_of(workload), container_of(workload)
        assert pod["enableServiceLinks"] is False
        assert pod["nodeSelector"] == {"kubernetes.io/arch": "amd64"}
        assert pod["automountServiceAccountToken"] is False
        assert pod["securityContext"]["runAsNonRoot"]
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}
        assert env_of(workload).keys() <= setting_names(service)


@pytest.mark.parametrize("service", SERVICES)
def test_ports_and_grace_period_fit_the_image_and_the_code(service):
    deployment = render(service)["Deployment", service]
    dockerfile = (ROOT / "services" / service / "Dockerfile").read_text()
    image_env = dict(re.findall(r"(AFTERCOMMIT_\w+)=(\S+)", dockerfile))
    assert image_env.keys() <= setting_names(service)
    assert {value for name, value in image_env.items() if name.endswith("HOST")} == {"0.0.0.0"}
    ports = {port["name"]: str(port["containerPort"]) for port in container_of(deployment)["ports"]}
    assert ports["ops"] == image_env["AFTERCOMMIT_OPS_PORT"]
    assert ports.get("http") == image_env.get("AFTERCOMMIT_PORT")
    grace = pod_of(deployment)["terminationGracePeriodSeconds"]
    assert grace >= settings_of(service).drain_seconds + 10


def test_migration_runs_first_and_takes_no_traffic():
    resources = render("thumbnail")
    job = resources["Job", "thumbnail-migrate"]
    assert job["metadata"]["annotations"]["helm.sh/hook"] == "pre-install,pre-upgrade"
    selector = resources["Service", "thumbnail"]["spec"]["selector"].items()
    deployment = resources["Deployment", "thumbnail"]
    assert selector <= deployment["spec"]["template"]["metadata"]["labels"].items()
    assert not selector <= job["spec"]["template"]["metadata"]["labels"].items()


def test_values_of_any_type_become_the_text_that_a_service_expects():
    env = {
        "AFTERCOMMIT_MAX_SOCKETS": 1_000_000,
        "AFTERCOMMIT_KAFKA_TLS": True,
        "AFTERCOMMIT_KAFKA_BOOTSTRAP": ["a:9092", "b:9092"],
        "AFTERCOMMIT_DRAIN_SECONDS": "59.5",
    }
    deployment = render("read-fanout", env=env)["Deployment", "read-fanout"]
    assert [env_of(deployment)[name] for name in env] == [
        "1000000",
        "true",
        "a:9092,b:9092",
        "59.5",
    ]
    assert pod_of(deployment)["terminationGracePeriodSeconds"] == 75


@pytest.mark.parametrize(
    ("service", "setting"),
    [
        ("read-fanout", "cdc_topic"),
        ("scheduler", "commands_topic"),
        ("thumbnail", "delete_results_topic"),
        ("outbox-worker", "delete_requests_topic"),
    ],
)
def test_keda_follows_the_consumer_up_to_the_partition_count(service, setting):
    settings, keda = settings_of(service), {"enabled": True}
    resources = render(service, keda=keda)
    scaled = resources["ScaledObject", service]["spec"]
    trigger = scaled["triggers"][0]["metadata"]
    assert trigger["topic"] == getattr(settings, setting)
    assert trigger["consumerGroup"] == settings.kafka_group
    assert scaled["maxReplicaCount"] == TOPICS[trigger["topic"]]["partitions"]
    assert "replicas" not in resources["Deployment", service]["spec"]

    renamed = render(service, keda=keda, env={f"AFTERCOMMIT_{setting.upper()}": "other"})
    assert renamed["ScaledObject", service]["spec"]["triggers"][0]["metadata"]["topic"] == "other"


def test_consumer_role_gets_no_public_service():
    resources = render("read-fanout", env={"AFTERCOMMIT_ROLE": "Consumer"})
    assert [name for kind, name in resources if kind == "Service"] == ["read-fanout-ops"]


def test_topics_file_agrees_with_topics_create():
    wanted = {}
    for settings in map(settings_of, SERVICES):
        wanted |= {topic: topic_config(settings, topic) for topic in settings.topics()}
    assert {name: topic["config"] for name, topic in TOPICS.items()} == wanted


def test_strimzi_gets_the_shared_topics_and_keeps_them_on_uninstall():
    override = {"name": "Prod_commands", "partitions": 24, "config": {"retention.ms": 86400000}}
    resources = render(
        "shared", strimzi={"topics": {"overrides": {"notification.commands": override}}}
    )
    topics = {
        one["spec"]["topicName"]: one for (k, _), one in resources.items() if k == "KafkaTopic"
    }
    assert topics.keys() == TOPICS.keys() - {"notification.commands"} | {"Prod_commands"}
    for topic in topics.values():
        assert re.fullmatch(r"[a-z0-9.-]+", topic["metadata"]["name"])
        assert topic["metadata"]["annotations"] == {"helm.sh/resource-policy": "keep"}
    assert topics["member.events"]["spec"]["config"]["retention.ms"] == "-1"
    assert topics["Prod_commands"]["spec"] == {
        "topicName": "Prod_commands",
        "partitions": 24,
        "replicas": 3,
        "config": {"retention.ms": "86400000", "min.insync.replicas": "2"},
    }


@pytest.mark.parametrize("database", ["postgres", "mysql"])
def test_strimzi_gets_the_shared_connector_with_the_overrides(database):
    example = yaml.safe_load((EXAMPLES / "shared.yaml").read_text())["strimzi"]["connector"]
    config = example["config"] | {"schema.history.internal.kafka.bootstrap.servers": "main:9092"}
    resources = render("shared", strimzi={"connector": {"database": database, "config": config}})
    spec = resources["KafkaConnector", "shared"]["spec"]
    shipped = json.loads((DEFINITIONS / "connectors" / f"{database}.json").read_text())
    assert spec["config"] | {"connector.class": spec["class"]} == shipped | config


def test_alerts_and_dashboard_arrive_whole_and_link_to_the_runbook():
    resources = render("shared", *MONITORING, monitoring={"runbookUrl": "https://example.com/r"})
    rules = (ROOT / "deploy/monitoring/alerts.yaml").read_text()
    linked = rules.replace("docs/runbook.md#", "https://example.com/r#")
    assert resources["PrometheusRule", "shared"]["spec"] == yaml.safe_load(linked)
    dashboard = resources["ConfigMap", "shared-dashboard"]["data"]["aftercommit.json"]
    assert dashboard == (ROOT / "deploy/monitoring/dashboard.json").read_text()


@pytest.mark.parametrize(
    ("example", "values", "named"),
    [
        ("scheduler", {"service": "schedular"}, "/service"),
        ("scheduler", {"replicaCount": 3}, "replicaCount"),
        ("scheduler", {"image": {"repository": ""}}, "image.repository"),
        ("scheduler", {"env": {"AFTERCOMMIT_KAFKA_BOOTSTRAP": ""}}, "KAFKA_BOOTSTRAP"),
        ("scheduler", {"env": {"AFTERCOMMIT_OPS_PORT": 1}}, "AFTERCOMMIT_OPS_PORT"),
        ("scheduler", {"keda": {"minReplicas": 0}}, "minReplicas"),
        ("scheduler", {"keda": {"minReplicas": 7}}, "partition count"),
        ("thumbnail", {"existingSecret": ""}, "existingSecret"),
        ("read-fanout", {"keda": {"enabled": True}, "env": {"AFTERCOMMIT_ROLE": "gateway"}}, "lag"),
        ("shared", {"strimzi": {"topics": {"overrides": {"typo": {"partitions": 1}}}}}, "typo"),
        ("shared", {"strimzi": {"connector": {"database": "mysql"}}}, "schema.history"),
    ],
)
def test_wrong_values_are_refused_by_name(example, values, named):
    with pytest.raises(AssertionError) as refusal:
        render(example, **values)
    assert named in str(refusal.value).partition("\nassert")[0]
