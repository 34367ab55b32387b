"""The fields of an FCM v1 message, and a check that gives each value one spelling.

FCM answers an unknown field or a wrong type with 400, which a scheduled message would meet hours
after its producer could have reacted. The same input is refused here, with the path to the fault.
"""

import functools
import re
from collections.abc import Callable
from typing import Any, TypeAlias

import msgspec

from aftercommit_common.errors import Refused

Json: TypeAlias = dict[str, Any]
Rule: TypeAlias = Callable[[Any, str], Any]

_RESERVED_KEY = re.compile(r"(from|message_type)\Z|google|gcm")


def _typed(what: str, *types: type) -> Rule:
    def check(value: Any, path: str) -> Any:
        if type(value) not in types:
            raise Refused(f"{path} must be {what}")
        return value

    return check


text = _typed("a string", str)
_flag = _typed("true or false", bool)
_integer = _typed("a whole number", int)
_number = _typed("a number", int, float)
_any_list = _typed("a list", list)


def _any_object(value: Any, path: str) -> Json:
    """PHP writes an empty object as `[]`."""
    if type(value) is not dict and value != []:
        raise Refused(f"{path} must be an object")
    return value or {}


def _without_nulls(value: Any, path: str) -> Json:
    return {key: item for key, item in _any_object(value, path).items() if item is not None}


def _scalar(value: Any, path: str) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool | int | float):
        return msgspec.json.encode(value).decode()
    raise Refused(f"{path} must be a string, number or boolean; send nested JSON as a string")


def _matching(pattern: str, what: str) -> Rule:
    compiled = re.compile(pattern, re.ASCII)

    def check(value: Any, path: str) -> str:
        spelled = _scalar(value, path)
        if not compiled.fullmatch(spelled):
            raise Refused(f"{path} must be {what}")
        return spelled

    return check


def _one_of(*choices: str, prefix: str = "") -> Rule:
    spellings = {choice.lower(): prefix + choice for choice in choices}

    def check(value: Any, path: str) -> str:
        choice = spellings.get(text(value, path).lower().removeprefix(prefix.lower()))
        if choice is None:
            raise Refused(f"{path} must be one of {', '.join(spellings.values())}")
        return choice

    return check


def _list_of(rule: Rule) -> Rule:
    return lambda value, path: [
        rule(item, f"{path}[{index}]") for index, item in enumerate(_any_list(value, path))
    ]


def _object(**rules: Rule) -> Rule:
    """Take each field in snake case or camel case, as FCM does, and return snake case.

    Empty fields are left out, or an unset `notification` would show as a blank one.
    """
    names = {name: name for name in rules}
    names |= {re.sub("_(.)", lambda match: match[1].upper(), name): name for name in rules}

    def check(value: Any, path: str) -> Json:
        checked: Json = {}
        for key, item in _without_nulls(value, path).items():
            if item == "":
                continue
            name = names.get(key)
            if name is None:
                raise Refused(f"{path} has no field {key[:60]!a}; FCM takes {', '.join(rules)}")
            if name in checked:
                raise Refused(f"{path}.{name} is given twice, in two spellings")
            checked[name] = rules[name](item, f"{path}.{name}")
        return {name: item for name, item in checked.items() if item not in ({}, [])}

    return check


def _headers(rules: dict[str, Rule]) -> Rule:
    """Header names match in any letter case, and those in `rules` come back as spelled there."""
    names = {name.lower(): name for name in rules}

    def check(value: Any, path: str) -> dict[str, str]:
        checked: dict[str, str] = {}
        for key, item in _without_nulls(value, path).items():
            name = names.get(key.lower(), key)
            if name in checked:
                raise Refused(f"{path}.{name} is given twice, in two spellings")
            checked[name] = rules.get(name, _scalar)(item, f"{path}[{name[:60]!a}]")
        return checked

    return check


def data(value: Any, path: str) -> dict[str, str]:
    """Numbers and booleans become their JSON text. A null is a key left out."""
    checked = {}
    for key, item in _any_object(value, path).items():
        if item is None:
            continue
        if _RESERVED_KEY.match(key):
            raise Refused(
                f"{path} key {key[:60]!a} is reserved by FCM, as are from, message_type and "
                "every key that starts with google or gcm"
            )
        checked[key] = item if type(item) is str else _scalar(item, f"{path}[{key[:60]!a}]")
    return checked


def _apns_payload(value: Any, path: str) -> Json:
    """Beside `aps`, the keys are the app's own, and stay as they are."""
    payload = dict(_any_object(value, path))
    given = payload.pop("aps", None)
    aps = {} if given is None else _without_nulls(given, f"{path}.aps")
    return {"aps": aps, **payload} if aps else payload


def _collapse_id(value: Any, path: str) -> str:
    spelled = _scalar(value, path)
    if len(spelled.encode()) > 64:
        raise Refused(f"{path} must be at most 64 bytes")
    return spelled


_duration = _matching(r"\d{1,12}(\.\d{1,9})?s", 'a duration such as "3.5s"')
_seconds = _matching(r"\d{1,12}", "a whole number of seconds")
_label = _matching(r"[a-zA-Z0-9\-_.~%]{1,50}", "1 to 50 letters, digits or any of -_.~%")
_options = functools.partial(_object, analytics_label=_label)

priority = _one_of("normal", "high")
notification = _object(title=text, body=text, image=text)

_android_notification = _object(
    title=text,
    body=text,
    icon=text,
    color=_matching(r"#[0-9a-fA-F]{6}", "a colour in the form #rrggbb"),
    sound=text,
    tag=text,
    click_action=text,
    body_loc_key=text,
    body_loc_args=_list_of(_scalar),
    title_loc_key=text,
    title_loc_args=_list_of(_scalar),
    channel_id=text,
    ticker=text,
    sticky=_flag,
    event_time=_matching(
        r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]\d\d:\d\d)",
        "an RFC 3339 time with an offset",
    ),
    local_only=_flag,
    notification_priority=_one_of(
        "UNSPECIFIED", "MIN", "LOW", "DEFAULT", "HIGH", "MAX", prefix="PRIORITY_"
    ),
    default_sound=_flag,
    default_vibrate_timings=_flag,
    default_light_settings=_flag,
    vibrate_timings=_list_of(_duration),
    visibility=_one_of("VISIBILITY_UNSPECIFIED", "PRIVATE", "PUBLIC", "SECRET"),
    notification_count=_integer,
    light_settings=_object(
        color=_object(red=_number, green=_number, blue=_number, alpha=_number),
        light_on_duration=_duration,
        light_off_duration=_duration,
    ),
    image=text,
    bypass_proxy_notification=_flag,
    proxy=_one_of("PROXY_UNSPECIFIED", "ALLOW", "DENY", "IF_PRIORITY_LOWERED"),
)

android = _object(
    collapse_key=text,
    priority=priority,
    ttl=_duration,
    restricted_package_name=text,
    data=data,
    notification=_android_notification,
    fcm_options=_options(),
    direct_boot_ok=_flag,
    bandwidth_constrained_ok=_flag,
    restricted_satellite_ok=_flag,
)

apns = _object(
    headers=_headers(
        {
            "apns-priority": _matching("1|5|10", "1, 5 or 10"),
            "apns-expiration": _seconds,
            "apns-collapse-id": _collapse_id,
            "apns-push-type": text,
        }
    ),
    payload=_apns_payload,
    fcm_options=_options(image=text),
    live_activity_token=text,
)

webpush = _object(
    headers=_headers(
        {
            "TTL": _seconds,
            "Urgency": _one_of("very-low", "low", "normal", "high"),
            "Topic": _matching(r"[\w-]{1,32}", "1 to 32 letters, digits, - or _"),
        }
    ),
    data=data,
    notification=_without_nulls,
    fcm_options=_options(link=_matching(r"https://.+", "an https:// URL")),
)
