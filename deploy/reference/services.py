"""The four services, and where each declares its settings."""

from importlib import import_module

from aftercommit_common.settings import ServiceSettings

SERVICES = ("read-fanout", "scheduler", "thumbnail", "outbox-worker")


def package(service: str) -> str:
    return f"aftercommit_{service.replace('-', '_')}"


def settings_class(service: str) -> type[ServiceSettings]:
    kind: type[ServiceSettings] = import_module(f"{package(service)}.settings").Settings
    return kind
