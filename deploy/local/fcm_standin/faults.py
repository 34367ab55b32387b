"""The ways in which the stand-in can be told to misbehave, and Google's error bodies."""

from typing import Any, Literal

import msgspec
from aiohttp import web

Operation = Literal["send", "validate", "subscribe", "unsubscribe", "token"]

# HTTP status: the canonical status, and the FCM code that usually comes with it.
_CODES = {
    400: ("INVALID_ARGUMENT", "INVALID_ARGUMENT", "Request contains an invalid argument."),
    401: ("UNAUTHENTICATED", None, "Request had invalid authentication credentials."),
    403: ("PERMISSION_DENIED", None, "Permission 'cloudmessaging.messages.create' denied."),
    404: ("NOT_FOUND", "UNREGISTERED", "Requested entity was not found."),
    409: ("ALREADY_EXISTS", None, "Requested entity already exists."),
    429: ("RESOURCE_EXHAUSTED", "QUOTA_EXCEEDED", "Quota exceeded for 'Send requests'."),
    500: ("INTERNAL", "INTERNAL", "Internal error encountered."),
    503: ("UNAVAILABLE", "UNAVAILABLE", "The service is currently unavailable."),
}


class Fault(msgspec.Struct, forbid_unknown_fields=True):
    kind: Literal["fail", "hang", "drop"] = "fail"
    on: Operation | None = None
    target: str | None = None
    times: int | None = None
    status: int = 503
    code: str | None = None
    message: str | None = None
    retry_after: int | str | None = None
    accept: bool = False
    seconds: float | None = None

    def strikes(self, operation: Operation, targets: tuple[str | None, ...]) -> bool:
        """Say whether this request suffers the fault, and count it if so."""
        if operation == "validate" and self.on != "validate":
            # A probe sees a lasting fault of sending, but must not use up a counted one.
            if self.times is not None:
                return False
            operation = "send"
        if self.times == 0 or (self.target is not None and self.target not in targets):
            return False
        if operation != self.on and (self.on is not None or operation == "token"):
            return False
        if self.times is not None:
            self.times -= 1
        return True

    def response(self) -> web.Response:
        response = error(self.status, self.message, self.code)
        if self.retry_after is not None:
            response.headers["Retry-After"] = str(self.retry_after)
        return response


def error(status: int, message: str | None = None, code: str | None = None) -> web.Response:
    if status not in _CODES:
        return web.Response(
            status=status, text=f"<h1>Error {status}</h1>", content_type="text/html"
        )
    canonical, usual_code, usual_message = _CODES[status]
    body: dict[str, Any] = {
        "code": status,
        "message": message or usual_message,
        "status": canonical,
    }
    if code := code or usual_code:
        kind = "type.googleapis.com/google.firebase.fcm.v1.FcmError"
        body["details"] = [{"@type": kind, "errorCode": code}]
    return reply({"error": body}, status)


def reply(value: object, status: int = 200) -> web.Response:
    return web.Response(
        body=msgspec.json.encode(value), status=status, content_type="application/json"
    )
