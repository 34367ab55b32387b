"""What the launcher tells the person who waits for it."""

import sys


class StackError(Exception):
    """The stack cannot go on. The message is complete without a traceback."""


def progress(message: str) -> None:
    sys.stderr.write(f"{message}\n")
    sys.stderr.flush()
