"""One column's value, in each encoding that a connector can give it.

A cause names the column and the setting to change, never the value: causes are logged.
"""

import base64
import re
from contextlib import suppress
from fractions import Fraction

from aftercommit_common.errors import Refused

from ..ids import MAX_EXACT_IN_A_DOUBLE, MAX_ID

is_canonical_uuid = re.compile(
    r"[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}"
).fullmatch

_UUID_TEXT = re.compile(
    r"(?:urn:uuid:)?\{?([0-9a-f]{8})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{12})\}?"
)
_DECIMAL_TEXT = re.compile(r"-?[0-9]{1,65}(?:\.[0-9]{1,1000})?")
_MAX_SCALE = 1000  # PostgreSQL's own bound on a declared scale
_PADDING = " \0"  # of CHAR(n) and BINARY(n)
_TRUE_WORDS = frozenset({"true", "t", "yes", "y", "on"})
_FALSE_WORDS = frozenset({"false", "f", "no", "n", "off"})


def to_id(column: str, value: object, scale: int | None) -> int:
    """`scale` is set when the record's schema says that the column is a Connect Decimal."""
    if value is None:
        raise Refused(f"{column} is null in a row that was read")
    number = _number(value, scale)
    if number is None and isinstance(value, str) and _base64(value):
        raise Refused(
            f"{column} is not a number; if it is a base64 decimal, its scale is unknown: set "
            "decimal.handling.mode=string and bigint.unsigned.handling.mode=long, "
            "or value.converter.schemas.enable=true"
        )
    if number is None or number.denominator != 1:
        raise Refused(f"{column} is not a whole number")
    if number < 0:
        raise Refused(
            f"{column} is negative; for a BIGINT UNSIGNED above 2^63-1 set "
            "bigint.unsigned.handling.mode=precise and value.converter.schemas.enable=true"
        )
    if isinstance(value, float) and number > MAX_EXACT_IN_A_DOUBLE:
        raise Refused(
            f"{column} is a floating-point number too large to be exact: "
            "set decimal.handling.mode=string"
        )
    if number > MAX_ID:
        raise Refused(f"{column} does not fit in 64 bits")
    return int(number)


def to_flag(column: str, value: object, scale: int | None) -> bool:
    """Null is not true. A number other than 0 or 1 may be a status code, so it is refused."""
    if value is None or isinstance(value, bool):
        return bool(value)
    number = _number(value, scale)
    if number is None and isinstance(value, str):
        word = value.strip(_PADDING).lower()
        if word in _TRUE_WORDS or word in _FALSE_WORDS:
            return word in _TRUE_WORDS
        if bits := _base64(value):  # BIT(n) is little-endian
            number = Fraction(int.from_bytes(bits, "little"))
    if number not in (0, 1):
        raise Refused(f"{column} is neither true nor false: expected a boolean, 0 or 1, or Y or N")
    return number == 1


def to_uuid(column: str, value: object) -> str:
    """The lower-case, hyphenated UUID in a text column or a binary one.

    The encodings of 16 bytes and of a UUID's text all differ in length, so none is a guess.
    """
    if isinstance(value, str) and len(value) <= 255:
        if uuid := _uuid_in(value):
            return uuid
        candidates = [_base64(value)]
        with suppress(ValueError):
            candidates.append(bytes.fromhex(value))
        for raw in candidates:
            if uuid := _uuid_in(raw.hex() if len(raw) == 16 else raw.decode("latin-1")):
                return uuid
    raise Refused(
        f"{column} is not a UUID as text or as 16 bytes; check that no column.mask.* or "
        "column.truncate.* setting covers it"
    )


def _uuid_in(text: str) -> str | None:
    match = _UUID_TEXT.fullmatch(text.strip(_PADDING).lower())
    return "-".join(match.groups()) if match else None


def _number(value: object, scale: object) -> Fraction | None:
    if isinstance(value, dict):  # VariableScaleDecimal: a NUMERIC declared without a scale
        scale = value.get("scale")
        value = value.get("value")
        if not isinstance(value, str) or scale is None:
            return None
    if isinstance(value, bool):
        return None
    if isinstance(value, int | float):
        return Fraction(value)
    if not isinstance(value, str):
        return None
    if scale is None:
        # Digits are also valid base64, but only ever of a negative decimal, which no id is.
        text = value.strip(_PADDING)
        return Fraction(text) if _DECIMAL_TEXT.fullmatch(text) else None
    unscaled = _base64(value)
    if not unscaled or type(scale) is not int or abs(scale) > _MAX_SCALE:
        return None
    return int.from_bytes(unscaled, "big", signed=True) / Fraction(10) ** scale


def _base64(text: str) -> bytes:
    """The bytes in either alphabet, padded or not; empty if the text is not base64."""
    if len(text) > 1024:
        return b""
    try:
        return base64.b64decode(text + "=" * (-len(text) % 4), altchars=b"-_", validate=True)
    except ValueError:
        return b""
