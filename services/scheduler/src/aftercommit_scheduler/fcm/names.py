"""What a push can be addressed to."""

import re
from typing import Literal, NamedTuple

from aftercommit_common.errors import Refused

_TOPIC = re.compile(r"[a-zA-Z0-9\-_.~%]{1,900}")
# Google promises no format. Tokens run to about 200 characters, and ours must fit an index entry.
_DEVICE = re.compile(r"[!-~]{1,2048}")


class Target(NamedTuple):
    kind: Literal["token", "fid", "topic"]
    value: str


def check_topic(name: str) -> str:
    """Return the topic's name without the optional `/topics/`, or raise `Refused`."""
    name = name.removeprefix("/topics/")
    if not _TOPIC.fullmatch(name) or _is_dot_segment(name):
        raise Refused(f"topic {name[:60]!a} must be 1 to 900 letters, digits or any of -_.~%")
    return name


def check_device(device: str) -> str:
    """Return a token or installation id without surrounding white space, or raise `Refused`."""
    device = device.strip()
    if not _DEVICE.fullmatch(device) or _is_dot_segment(device):
        raise Refused("a token or fid must be 1 to 2048 printable ASCII characters, with no spaces")
    return device


def _is_dot_segment(name: str) -> bool:
    """Both kinds of name become part of a URL's path, where these two would be directions."""
    return name in (".", "..")
