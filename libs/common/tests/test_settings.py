import pytest
from pydantic import TypeAdapter

from aftercommit_common.auth import AuthSettings
from aftercommit_common.errors import Misconfigured
from aftercommit_common.settings import Origins, ServiceSettings, load, unknown_names

SECRET = "s" * 32


class Settings(ServiceSettings, AuthSettings):
    service = "sample"


@pytest.fixture
def env(monkeypatch):
    def set_all(**values):
        for name, value in values.items():
            monkeypatch.setenv(f"AFTERCOMMIT_{name}", str(value))

    set_all(KAFKA_BOOTSTRAP="a:1", JWT_SECRET=SECRET)
    return set_all


def test_defaults_follow_the_service_name_and_stay_on_loopback(env):
    env(KAFKA_BOOTSTRAP=" a:1, PLAINTEXT://b:2,", LOG_LEVEL="debug", KAFKA_GROUP="")
    settings = load(Settings)
    assert settings.kafka_bootstrap == ["a:1", "b:2"]
    assert (settings.kafka_group, settings.log_level) == ("aftercommit-sample", "DEBUG")
    assert (settings.topics(), settings.ops_host) == (["sample.dead-letters"], "127.0.0.1")


@pytest.mark.parametrize("saved", [SECRET, f"{SECRET}\n", f"{SECRET}\r\n", f"\ufeff{SECRET}\r\n"])
def test_secret_file_gives_the_same_secret_however_an_editor_saved_it(env, tmp_path, saved):
    (tmp_path / "secret").write_bytes(saved.encode())
    env(JWT_SECRET="", JWT_SECRET_FILE=tmp_path / "secret")
    assert load(Settings).jwt_secret.get_secret_value() == SECRET
    assert unknown_names(Settings) == []


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"KAFKA_BOOTSTRAP": ""}, "AFTERCOMMIT_KAFKA_BOOTSTRAP: Field required"),
        ({"KAFKA_BOOTSTRAP": "SASL_SSL://a:1"}, "set TLS and SASL in their own settings"),
        ({"KAFKA_BOOTSTRAP": "a:port"}, "is not host:port"),
        ({"OPS_PORT": "hunter2"}, "AFTERCOMMIT_OPS_PORT: Input should be a valid integer"),
        ({"JWT_SECRET": ""}, "set exactly one of"),
        ({"JWT_SECRET": "hunter2"}, "at least 32 bytes"),
        ({"JWT_SECRET_FILE": "/absent"}, "both set"),
        ({"KAFKA_PASSWORD_FILE": "/absent"}, "AFTERCOMMIT_KAFKA_PASSWORD_FILE"),
        ({"KAFKA_PASSWORD": "hunter2"}, "set both"),
        (
            {"KAFKA_USERNAME": "u", "KAFKA_PASSWORD": "hunter2", "KAFKA_SASL_MECHANISM": "plain"},
            "password in clear",
        ),
    ],
)
def test_bad_setting_is_named_and_its_value_is_not_shown(env, values, message):
    env(**values)
    with pytest.raises(Misconfigured, match=message) as error:
        load(Settings)
    assert "hunter2" not in str(error.value)


def test_misspelt_setting_is_noticed(env):
    env(JWT_AUDIANCE="app")
    assert unknown_names(Settings) == ["AFTERCOMMIT_JWT_AUDIANCE"]


@pytest.mark.parametrize(
    ("typed", "sent_by_browsers"),
    [
        ("HTTPS://App.Example.com:443/", "https://app.example.com"),
        ("http://localhost:80", "http://localhost"),
        ("http://[::1]:8080", "http://[::1]:8080"),
        ("https://bücher.example", "https://xn--bcher-kva.example"),
        ("capacitor://localhost", "capacitor://localhost"),
        ("*", "*"),
    ],
)
def test_origin_is_spelled_as_browsers_send_it(typed, sent_by_browsers):
    assert TypeAdapter(Origins).validate_python(typed) == [sent_by_browsers]


@pytest.mark.parametrize(
    "typed", ["example.com", "localhost:3000", "https://*.example.com", "https://example.com/app"]
)
def test_what_no_browser_sends_as_its_origin_is_refused(typed):
    with pytest.raises(ValueError, match="is not an origin"):
        TypeAdapter(Origins).validate_python(typed)
