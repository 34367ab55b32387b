"""The only package that knows Firebase.

A push is checked once by `prepare`, stored as text, completed by `finish` when it is due, and
handed to `Client.send`, whose `Result` says what to do next.
"""

from .client import Client
from .names import Target, check_device, check_topic
from .push import finish, prepare
from .results import Outcome, Result
from .settings import FcmSettings

__all__ = [
    "Client",
    "FcmSettings",
    "Outcome",
    "Result",
    "Target",
    "check_device",
    "check_topic",
    "finish",
    "prepare",
]
