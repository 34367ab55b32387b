"""The image formats that are accepted, and the check that a file is one. No I/O."""

import io
import re
import struct
import zlib
from collections.abc import Callable
from dataclasses import dataclass

from PIL import Image

from aftercommit_thumbnail import containers
from aftercommit_thumbnail.errors import ApiError, Code

# A decoder needs up to 16 bytes a pixel, and a file of a few hundred bytes can declare 50 million
# pixels. Pictures above this size are walked from end to end and not decoded.
DECODED_PIXELS = 2048 * 2048


@dataclass(frozen=True)
class Format:
    name: str
    content_type: str
    extension: str
    start: re.Pattern[bytes]
    walk: Callable[[bytes, containers.Admit], bytes | None]


JPEG = Format("JPEG", "image/jpeg", "jpg", re.compile(containers.JPEG_START), containers.walk_jpeg)
PNG = Format("PNG", "image/png", "png", re.compile(b"\x89PNG\r\n\x1a\n"), containers.walk_png)
GIF = Format("GIF", "image/gif", "gif", re.compile(b"GIF8[79]a"), containers.walk_gif)
WEBP = Format("WebP", "image/webp", "webp", re.compile(b"(?s)RIFF....WEBP"), containers.walk_webp)

_FORMATS = (JPEG, PNG, GIF, WEBP)
_BY_CONTENT_TYPE = {known.content_type: known for known in _FORMATS} | {
    "image/jpg": JPEG,
    "image/pjpeg": JPEG,
    "image/x-png": PNG,
    "image/apng": PNG,
}
# Browsers take a file's type from its name, and phones and editors save these under the wrong one.
_NAMES = {known.start: known.name for known in _FORMATS} | {
    re.compile(b"(?s)....ftyp(hei[cx]|mif1)"): "HEIC",
    re.compile(b"(?s)....ftypavi[fs]"): "AVIF",
    re.compile(rb"II\*\x00|MM\x00\*"): "TIFF",
    re.compile(b"BM"): "BMP",
}


def format_of(content_type: str) -> Format:
    """Letter case, parameters and the common aliases make no difference."""
    found = _BY_CONTENT_TYPE.get(content_type.partition(";")[0].strip().lower())
    if found is None:
        accepted = ", ".join(known.content_type for known in _FORMATS)
        raise ApiError(Code.INVALID_IMAGE_CONTENT_TYPE, f"contentType must be one of {accepted}.")
    return found


def check(data: bytes, declared: Format, max_pixels: int) -> None:
    """Raise `ApiError` unless `data` is a whole image of the declared format, within the limit.

    It can take a good part of a second, so call it on a thread.
    """
    if not declared.start.match(data):
        actual = next((name for start, name in _NAMES.items() if start.match(data)), "not one")
        message = f"The upload was declared as {declared.content_type}, but it is {actual}."
        raise ApiError(Code.INVALID_IMAGE_CONTENT_TYPE, message)

    pixels = 0

    def admit(width: int, height: int) -> None:
        nonlocal pixels
        if not width or not height:
            raise containers.Malformed("it has no pixels")
        pixels = max(pixels, width * height)
        if pixels > max_pixels:
            message = f"The image is {width}x{height}; the limit is {max_pixels} pixels."
            raise ApiError(Code.INVALID_IMAGE_SIZE, message)

    try:
        bare = declared.walk(data, admit)
        if bare is not None and pixels <= DECODED_PIXELS:
            _decode(bare, declared)
    except containers.Malformed as error:
        cause = str(error)
    except (struct.error, IndexError):
        cause = "it is cut short"
    except (zlib.error, OSError, ValueError, EOFError, SyntaxError, Image.DecompressionBombError):
        cause = "its pixels cannot be decoded"
    else:
        return
    message = f"The upload is not a valid {declared.name}: {cause}."
    raise ApiError(Code.INVALID_IMAGE_CONTENT_TYPE, message)


def _decode(data: bytes, declared: Format) -> None:
    with Image.open(io.BytesIO(data), formats=[declared.name.upper()]) as picture:
        # A JPEG is still read to its end, but rendered at an eighth of its size.
        picture.draft(None, (1, 1))
        picture.load()
