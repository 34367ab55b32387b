"""The Kafka adapter against a real listener that wants TLS and SCRAM."""

import secrets

import pytest

from devstack.ports import free_port
from devstack.servers import certificates
from devstack.service import run_command
from devstack.waiting import eventually


@pytest.fixture
def settings(stack, sandbox, redis_url):
    kafka = stack.kafka.start()
    return {
        "KAFKA_BOOTSTRAP": kafka.secure_bootstrap,
        "KAFKA_CA": kafka.ca_file,
        "KAFKA_USERNAME": kafka.scram_user,
        "KAFKA_PASSWORD": kafka.scram_password,
        "KAFKA_GROUP": sandbox.name(),
        "CDC_TOPIC": sandbox.topic(),
        "MEMBER_EVENTS_TOPIC": sandbox.topic(),
        "DEAD_LETTER_TOPIC": sandbox.topic(),
        "REDIS_URL": redis_url,
        "REDIS_PREFIX": sandbox.name(),
        "JWT_SECRET": secrets.token_hex(32),
        "PORT": free_port(),
    }


def failed_check(settings):
    done = run_command("aftercommit-read-fanout check", settings)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    assert (settings["KAFKA_PASSWORD"] or "no password") not in done.stdout + done.stderr
    (line,) = [line for line in done.stdout.splitlines() if line.startswith("FAILED")]
    assert "kafka" in line
    return line.lower()


@pytest.mark.parametrize("mechanism", ["SCRAM-SHA-512", "SCRAM-SHA-256"])
async def test_service_consumes_and_produces(settings, mechanism, spawn, produce, consumed):
    settings["KAFKA_SASL_MECHANISM"] = mechanism
    run_command("aftercommit-read-fanout check", settings, check=True)
    service = spawn("aftercommit-read-fanout run", settings).ready()

    # Dead-lettering a record takes both the consumer and the producer.
    await produce(settings["CDC_TOPIC"], [b"not JSON"])
    await eventually(lambda: consumed(settings["DEAD_LETTER_TOPIC"]))
    assert service.terminate() == 0
    assert settings["KAFKA_PASSWORD"] not in service.logs


def test_check_names_a_wrong_password(settings):
    assert "authentication" in failed_check({**settings, "KAFKA_PASSWORD": "mistyped-secret"})


def test_check_names_an_untrusted_authority(settings, tmp_path):
    certificates.issue(tmp_path / "other-ca.pem", tmp_path / "other-server.pem")
    assert "certificate" in failed_check({**settings, "KAFKA_CA": tmp_path / "other-ca.pem"})


def test_check_suggests_tls_when_it_was_left_off(settings):
    assert "tls" in failed_check({**settings, "KAFKA_CA": None})


def test_check_suggests_sasl_when_it_was_left_off(settings):
    assert "sasl" in failed_check({**settings, "KAFKA_USERNAME": None, "KAFKA_PASSWORD": None})
