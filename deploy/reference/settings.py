"""docs/settings.md, from each service's `Settings`."""

from collections.abc import Iterator
from typing import Any

from deploy.reference import markdown
from deploy.reference.services import SERVICES, settings_class

_INTRO = """
# Settings

Settings are environment variables. Put `AFTERCOMMIT_` before each name below.

- `NAME_FILE` gives the value of `NAME` in a file, which suits secrets.
- Lists are comma-separated. An empty variable counts as unset.
- A service refuses to start on a wrong value, and warns of a name that it does not know.
  `aftercommit-<service> check` does the same, and also tries each dependency.
- The images set `HOST` and `OPS_HOST` to `0.0.0.0`.
"""
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
_TYPES = {"string": "text", "array": "list", "boolean": "`true`, `false`"}
_FORMATS = {"password": "secret", "file-path": "path", "path": "path"}


def page() -> str:
    rows = {service: list(_rows(service)) for service in SERVICES}
    common = [row for row in rows[SERVICES[0]] if all(row in own for own in rows.values())]
    sections = {"Every service": common}
    for service, own in rows.items():
        sections[service] = [row for row in own if row not in common]
    return markdown.tables(_INTRO, ["Name", "Values", "Default", "Meaning"], sections)


def _rows(service: str) -> Iterator[list[str]]:
    kind = settings_class(service)
    schemas = kind.model_json_schema()["properties"]
    for name, field in kind.model_fields.items():
        if not field.description:
            raise ValueError(f"the setting {name} of {service} has no description")
        # A default that is worked out at start-up is given in the description.
        meaning, _, stated = field.description.partition(" Default: ")
        stated, _, rest = stated.partition(". ")
        default = "**required**" if field.is_required() else _default(field.default)
        yield [
            f"`{name.upper()}`",
            _values(schemas[name]),
            stated.removesuffix(".") or default,
            f"{meaning} {rest}".strip(),
        ]


def _values(schema: dict[str, Any]) -> str:
    schema = schema.get("anyOf", [schema])[0]  # The other choice is None.
    if "enum" in schema:
        return markdown.codes(schema["enum"])
    kind = _FORMATS.get(schema.get("format", "")) or _TYPES.get(schema["type"], schema["type"])
    return ", ".join([kind, *(f"{sign} {schema[k]}" for k, sign in _BOUNDS.items() if k in schema)])


def _default(value: object) -> str:
    if isinstance(value, list):
        value = ",".join(value)
    if value is None or value == "":
        return ""
    return f"`{str(value).lower() if isinstance(value, bool) else value}`"
