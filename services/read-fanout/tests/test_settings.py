"""Settings as operators write them."""

import pytest

from aftercommit_common.errors import Misconfigured
from aftercommit_common.settings import load
from aftercommit_read_fanout.settings import Settings

from .harness import SECRET

REQUIRED = {"kafka_bootstrap": "kafka:9092", "redis_url": "redis://redis", "jwt_secret": SECRET}


def test_origins_are_spelled_as_browsers_send_them():
    written = "HTTPS://Chat.Example.com:443/, http://localhost:3000, capacitor://localhost"
    assert load(Settings, **REQUIRED, allowed_origins=written).allowed_origins == [
        "https://chat.example.com",
        "http://localhost:3000",
        "capacitor://localhost",
    ]


def test_the_batch_column_can_be_switched_off():
    assert load(Settings, **REQUIRED, batch_column="NONE").columns().batch is None


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ({"allowed_origins": "example.com"}, "ALLOWED_ORIGINS"),
        ({"allowed_origins": "https://*.example.com"}, "ALLOWED_ORIGINS"),
        ({"redis_url": "user:hunter2@redis:6379"}, "REDIS_URL"),
        ({"redis_prefix": "{app}"}, "REDIS_PREFIX"),
        ({"room_column": "MESSAGE_NO"}, "different columns"),
    ],
)
def test_a_wrong_setting_is_named_and_no_password_shown(setting, named):
    with pytest.raises(Misconfigured, match=named) as raised:
        load(Settings, **REQUIRED | setting)
    assert "hunter2" not in str(raised.value)
