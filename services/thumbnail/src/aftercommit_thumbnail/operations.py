"""A call of the API. Its handler's signature says what is decoded, and what is documented."""

import inspect
import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, get_type_hints

from msgspec import Struct

from aftercommit_thumbnail.errors import Code

Handler = Callable[..., Awaitable[Struct]]


class Operation:
    """The handler takes the caller, the ids in the path, then `body` or `query` if any.

    A handler that `admits` refuses a withdrawn member's token itself, to save a round trip.
    """

    def __init__(
        self, route: str, handler: Handler, errors: Sequence[Code] = (), *, admits: bool = False
    ) -> None:
        self.method, self.path = route.split()
        self.path_ids: list[str] = re.findall(r"{(\w+)}", self.path)
        self.handler = handler
        self.errors = errors
        self.admits = admits
        self.name = handler.__name__
        self.summary, _, self.description = (inspect.getdoc(handler) or "").partition("\n\n")
        types = get_type_hints(handler)
        self.body: Any = types.get("body")
        self.query: Any = types.get("query")
        self.reply: Any = types["return"]
