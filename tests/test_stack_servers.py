"""Starting, crashing and sharing single servers, and installing their programs."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
import yaml

from devstack import Sandbox, Stack, StackError, tools
from devstack.folders import DEFINITIONS, ROOT
from devstack.ports import free_port
from devstack.service import run_command
from devstack.topics import consumed, produce


async def test_servers_keep_their_data_and_ports_through_a_crash(own_stack):
    names = ("kafka", "postgres", "redis", "s3")
    own_stack.start(*names)
    with Sandbox(own_stack) as box:
        bootstrap, topic = own_stack.kafka.bootstrap, box.topic()
        url, bucket = box.database(), box.bucket()
        await produce(bootstrap, topic, ["kept"])
        with psycopg.connect(url) as connection:
            connection.execute("CREATE TABLE t AS SELECT 'kept'")
        own_stack.redis.command("SET", "key", "kept")
        bucket.client().put_object(Bucket=bucket.bucket, Key="key", Body=b"kept" * 10_000)

        assert own_stack.kafka.cpu_seconds() > 0
        for name in names:
            own_stack.servers[name].kill()
            assert own_stack.servers[name].pid is None
        own_stack.start(*names)

        assert [record.value for record in await consumed(bootstrap, topic)] == [b"kept"]
        with psycopg.connect(url) as connection:
            assert connection.execute("TABLE t").fetchall() == [("kept",)]
        assert own_stack.redis.command("GET", "key") == b"kept"
        stored = bucket.client().get_object(Bucket=bucket.bucket, Key="key")
        assert stored["Body"].read() == b"kept" * 10_000


def test_processes_that_ask_at_once_share_one_server(own_stack):
    script = "import sys, devstack; print(devstack.Stack(sys.argv[1]).redis.start().pid)"
    command = [sys.executable, "-c", script, own_stack.state_dir]
    with ThreadPoolExecutor() as pool:
        answers = set(pool.map(lambda _: run_command(command, check=True).stdout, range(3)))
    assert answers == {f"{own_stack.redis.pid}\n"}


def test_a_run_stops_only_the_servers_that_it_started(own_stack):
    own_stack.redis.start()
    later = Stack(own_stack.state_dir)
    node = later.redis_cluster.nodes[0]
    later.redis.start()
    node.start()
    later.stop(only_started_here=True)
    assert (own_stack.redis.running, node.running) == (True, False)


def test_ports_given_at_once_all_differ():
    with ThreadPoolExecutor() as pool:
        assert len(set(pool.map(lambda _: free_port(), range(50)))) == 50


def test_missing_conda_tool_gets_a_one_line_remedy(tmp_path, monkeypatch):
    monkeypatch.setattr(tools, "TOOLS", tmp_path / ".tools")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(StackError, match=r"^No conda tool found: install micromamba.*\Z"):
        tools.environment("redis")


def test_member_events_are_kept_for_ever_and_other_topics_for_a_week_at_least():
    topics = yaml.safe_load((DEFINITIONS / "topics.yaml").read_text())["topics"]
    retention = {topic["name"]: int(topic["config"]["retention.ms"]) for topic in topics}
    assert retention.pop("member.events") == -1
    assert min(retention.values()) == 7 * 24 * 3600 * 1000


@pytest.mark.parametrize("kind", ["postgres", "mysql"])
def test_shipped_connector_writes_to_a_defined_topic(kind):
    config = json.loads((ROOT / "deploy" / "debezium" / f"{kind}.json").read_text())
    topics = yaml.safe_load((DEFINITIONS / "topics.yaml").read_text())["topics"]
    assert f"{config['topic.prefix']}.{config['table.include.list']}" in [t["name"] for t in topics]


def test_reset_refuses_a_folder_that_is_not_a_stack(tmp_path):
    mine = tmp_path / "services" / "mine.txt"
    mine.parent.mkdir()
    mine.write_text("kept")
    done = run_command([sys.executable, "-m", "devstack", "--folder", tmp_path, "reset"])
    assert (done.returncode, mine.read_text()) == (2, "kept")
    assert "holds other files" in done.stderr
