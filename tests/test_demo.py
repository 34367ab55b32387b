"""`make demo`, after its `up`."""

import re

from devstack.ports import free_port
from fcm_standin.control import Control
from tests.deployments import demo


def test_the_demo_passes(full_stack):
    played = demo(full_stack.env_file)
    assert (played.returncode, played.stderr) == (0, ""), played.stdout
    assert re.search(r"replica 2, \d+ ms from commit to socket", played.stdout)
    assert "Ben's phone got nothing more" in played.stdout
    assert "red is gone from S3" in played.stdout


def test_the_demo_fails_when_a_push_does_not_arrive(full_stack):
    fcm = Control(full_stack.env["FCM_FAKE_URL"])
    fcm.fail(400, on="send")
    try:
        played = demo(full_stack.env_file)
    finally:
        fcm.heal()
    assert played.returncode == 1
    assert "expected: all three get the welcome" in played.stderr


def test_without_a_stack_the_demo_says_what_to_run(tmp_path):
    env_file = tmp_path / "env"
    never_started = demo(env_file)
    env_file.write_text(f"KAFKA_BOOTSTRAP=127.0.0.1:{free_port()}\n")
    for played in (never_started, demo(env_file)):
        assert played.returncode == 1
        assert "`make up`" in played.stderr
        assert len(played.stderr.splitlines()) == 1
