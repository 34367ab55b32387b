"""Room and message numbers: unsigned 64-bit integers, exact everywhere."""

MAX_ID = 2**64 - 1
MAX_EXACT_IN_A_DOUBLE = 2**53 - 1


def parse_id(value: object) -> int | None:
    """The id that a JSON number or a string of digits names, or None if it is not one."""
    if isinstance(value, str):
        value = int(value) if value.isascii() and value.isdigit() and len(value) <= 20 else None
    elif isinstance(value, float):
        value = int(value) if value.is_integer() and value <= MAX_EXACT_IN_A_DOUBLE else None
    return value if type(value) is int and 0 <= value <= MAX_ID else None


def id_for_json(value: int) -> int | str:
    """JavaScript would round a larger number, so it travels as a string."""
    return value if value <= MAX_EXACT_IN_A_DOUBLE else str(value)
