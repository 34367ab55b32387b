"""The errors that the API answers with."""

from enum import StrEnum


class Code(StrEnum):
    """The `error` of a refusal. Clients branch on it; `message` is for people."""

    INVALID_REQUEST = "INVALID_REQUEST"
    INVALID_IMAGE_SIZE = "INVALID_IMAGE_SIZE"
    INVALID_IMAGE_CONTENT_TYPE = "INVALID_IMAGE_CONTENT_TYPE"
    INVALID_THUMBNAIL_PURPOSE = "INVALID_THUMBNAIL_PURPOSE"
    LOGIN_REQUIRED = "LOGIN_REQUIRED"
    DOCUMENT_NOT_FOUND = "DOCUMENT_NOT_FOUND"
    IMAGE_NOT_FOUND = "IMAGE_NOT_FOUND"
    ROUTE_NOT_FOUND = "ROUTE_NOT_FOUND"
    METHOD_NOT_ALLOWED = "METHOD_NOT_ALLOWED"
    STALE_THUMBNAIL_REQUEST = "STALE_THUMBNAIL_REQUEST"
    IMAGE_UPLOAD_NOT_COMPLETED = "IMAGE_UPLOAD_NOT_COMPLETED"
    DOCUMENT_EXISTS = "DOCUMENT_EXISTS"
    REQUEST_TOO_LARGE = "REQUEST_TOO_LARGE"
    INTERNAL_ERROR = "INTERNAL_ERROR"
    SERVICE_UNAVAILABLE = "SERVICE_UNAVAILABLE"


HTTP_STATUS = {
    Code.INVALID_REQUEST: 400,
    Code.INVALID_IMAGE_SIZE: 400,
    Code.INVALID_IMAGE_CONTENT_TYPE: 400,
    Code.INVALID_THUMBNAIL_PURPOSE: 400,
    Code.LOGIN_REQUIRED: 401,
    Code.DOCUMENT_NOT_FOUND: 404,
    Code.IMAGE_NOT_FOUND: 404,
    Code.ROUTE_NOT_FOUND: 404,
    Code.METHOD_NOT_ALLOWED: 405,
    Code.STALE_THUMBNAIL_REQUEST: 409,
    Code.IMAGE_UPLOAD_NOT_COMPLETED: 409,
    Code.DOCUMENT_EXISTS: 409,
    Code.REQUEST_TOO_LARGE: 413,
    Code.INTERNAL_ERROR: 500,
    Code.SERVICE_UNAVAILABLE: 503,
}


class ApiError(Exception):
    """Ends the request with this code and message."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message


def document_not_found() -> ApiError:
    """The same answer for a missing document and for another member's."""
    return ApiError(Code.DOCUMENT_NOT_FOUND, "You have no document with this id.")


def image_not_found() -> ApiError:
    """The same answer for a missing image and for another member's or another document's."""
    return ApiError(Code.IMAGE_NOT_FOUND, "You have no such image.")


def image_removed() -> ApiError:
    return ApiError(
        Code.IMAGE_NOT_FOUND,
        "This image was replaced, rejected, abandoned or deleted. Ask for a new upload URL.",
    )
