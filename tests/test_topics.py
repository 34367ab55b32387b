"""The chart, Compose and the local stack make the same topics as `topics create` does."""

from pathlib import Path

import pytest
import yaml

from aftercommit_common.kafka.commands import topic_config
from deploy.reference.services import SERVICES, settings_class

FILE = Path(__file__).parents[1] / "deploy/helm/aftercommit/files/topics.yaml"
CONFIGS = {topic["name"]: topic["config"] for topic in yaml.safe_load(FILE.read_text())["topics"]}


@pytest.mark.parametrize("service", SERVICES)
def test_each_default_topic_is_defined_with_the_same_retention(service):
    settings = settings_class(service).model_construct(dead_letter_topic=f"{service}.dead-letters")
    wanted = {topic: topic_config(settings, topic) for topic in settings.topics()}
    assert len(wanted) >= 3
    assert wanted == {topic: CONFIGS[topic] for topic in wanted}
