"""Walks a JPEG, PNG, GIF or WebP file to its end, in memory that does not grow with its pixels.

Each walker passes every width and height that it meets to `admit` before it reads on, and raises
`Malformed` for a file that breaks its format. Reading past the end raises `struct.error` or
`IndexError`. A walker returns the file without its metadata, for a decoder to try, or None when
it has already been through all the pixel data itself.
"""

import zlib
from collections.abc import Callable
from struct import unpack_from

Admit = Callable[[int, int], None]


class Malformed(Exception):
    """The file starts like an image and is not a whole one."""


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Malformed(otherwise)


JPEG_START = b"\xff\xd8\xff"
_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_JPEG_SCAN, _JPEG_END = 0xDA, 0xD9
# EXIF, XMP, ICC, the index of an MPO, and Photoshop's resources.
_JPEG_METADATA = {0xE1, 0xE2, 0xED}
# Encoders write about ten. Each costs a pass over the whole picture, and can take ten bytes.
_JPEG_MAX_SCANS = 256


def walk_jpeg(data: bytes, admit: Admit) -> bytes:
    """Follows each picture of an MPO. Anything else after a picture, such as a clip, is let be."""
    first, end = _jpeg_picture(data, 0, admit)
    while data.startswith(JPEG_START, end):
        _, end = _jpeg_picture(data, end, admit)
    return first


def _jpeg_picture(data: bytes, start: int, admit: Admit) -> tuple[bytes, int]:
    bare = bytearray(data[start : start + 2])
    at, has_frame = start + 2, False
    while True:
        # Decoders skip stray bytes and fill bytes between segments, so files with them are in use.
        at = data.find(b"\xff", at)
        _require(at >= 0, "it is cut short")
        marker = data[at + 1]
        if marker in (0x00, 0xFF):
            at += 1
            continue
        if marker == _JPEG_SCAN:
            break
        (length,) = unpack_from(">H", data, at + 2)
        _require(length >= 2 and marker != _JPEG_END, "it has no picture")
        if marker in _JPEG_FRAMES:
            height, width = unpack_from(">HH", data, at + 5)
            admit(width, height)
            has_frame = True
        if marker not in _JPEG_METADATA:
            bare += data[at : at + 2 + length]
        at += 2 + length
    _require(has_frame, "it has no frame header")
    # Compressed data escapes every 0xFF, so these two bytes are markers wherever they stand.
    end = data.find(bytes((0xFF, _JPEG_END)), at) + 2
    _require(end > at, "it is cut short")
    scans = data.count(bytes((0xFF, _JPEG_SCAN)), at, end)
    _require(scans <= _JPEG_MAX_SCANS, f"it has more than {_JPEG_MAX_SCANS} scans")
    return bytes(bare) + data[at:end], end


_PNG_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
# First column, first row, column step and row step of each pass.
_PNG_PASSES = {
    0: [(0, 0, 1, 1)],
    1: [
        (0, 0, 8, 8),
        (4, 0, 8, 8),
        (0, 4, 4, 8),
        (2, 0, 4, 4),
        (0, 2, 2, 4),
        (1, 0, 2, 2),
        (0, 1, 1, 2),
    ],
}
_INFLATE_STEP = 1 << 20


def walk_png(data: bytes, admit: Admit) -> None:
    """Inflates the rows a step at a time and throws them away, stopping at the last row."""
    kind, width, height, depth, colour, interlace = unpack_from(">4sIIBB2xB", data, 12)
    _require(kind == b"IHDR", "it has no header")
    admit(width, height)
    known = colour in _PNG_CHANNELS and interlace in _PNG_PASSES and depth in (1, 2, 4, 8, 16)
    _require(known, "its header is invalid")
    missing = 0
    for column, row, column_step, row_step in _PNG_PASSES[interlace]:
        if columns := len(range(column, width, column_step)):
            row_bytes = 1 + (columns * _PNG_CHANNELS[colour] * depth + 7) // 8
            missing += row_bytes * len(range(row, height, row_step))

    view, inflater, at = memoryview(data), zlib.decompressobj(), 8
    while kind != b"IEND":
        length, kind = unpack_from(">I4s", data, at)
        end = at + 8 + length
        (checksum,) = unpack_from(">I", data, end)
        # Like browsers, forgive a wrong checksum on a chunk that the picture does not need.
        critical = kind[:1].isupper()
        _require(not critical or checksum == zlib.crc32(view[at + 4 : end]), "a checksum is wrong")
        if kind == b"IDAT":
            packed = data[at + 8 : end]
            while missing and (rows := inflater.decompress(packed, min(missing, _INFLATE_STEP))):
                missing -= len(rows)
                packed = inflater.unconsumed_tail
        at = end + 4
    _require(not missing, "some of its rows are missing")


_GIF_EXTENSION, _GIF_FRAME, _GIF_END = b"!,;"


def walk_gif(data: bytes, admit: Admit) -> bytes:
    """Returns a GIF of the first frame alone."""
    width, height, flags = unpack_from("<HHB", data, 6)
    at = header_end = 13 + _gif_palette_bytes(flags)
    first = b""
    while (block := data[at]) != _GIF_END:
        start = at
        if block == _GIF_FRAME:
            left, top, frame_width, frame_height, flags = unpack_from("<HHHHB", data, at + 1)
            # Decoders widen the canvas to fit a frame that overhangs it.
            width, height = max(width, left + frame_width), max(height, top + frame_height)
            admit(width, height)
            at += 11 + _gif_palette_bytes(flags)
        elif block == _GIF_EXTENSION:
            at += 2
        else:
            _require(block == 0, "it has an unknown block")
        while length := data[at]:
            at += 1 + length
        at += 1
        if block == _GIF_FRAME and not first:
            first = data[:header_end] + data[start:at] + bytes([_GIF_END])
    _require(first, "it has no frame")
    return first


def _gif_palette_bytes(flags: int) -> int:
    return 3 << ((flags & 7) + 1) if flags & 0x80 else 0


def walk_webp(data: bytes, admit: Admit) -> bytes:
    """Returns the file as it is, since libwebp does not parse its metadata."""
    end = 8 + unpack_from("<I", data, 4)[0]
    _require(end <= len(data), "it is cut short")
    at, has_picture = 12, False
    while at + 8 <= end:
        kind, length = unpack_from("<4sI", data, at)
        at += 8
        _require(at + length <= end, "it is cut short")
        if kind == b"VP8X":
            width, height = (
                int.from_bytes(side, "little") for side in unpack_from("3s3s", data, at + 4)
            )
            admit(width + 1, height + 1)
        elif kind == b"VP8 ":
            start_code, width, height = unpack_from("<3sHH", data, at + 3)
            _require(start_code == b"\x9d\x01\x2a", "its frame header is invalid")
            admit(width & 0x3FFF, height & 0x3FFF)
        elif kind == b"VP8L":
            signature, sides = unpack_from("<BI", data, at)
            _require(signature == 0x2F, "its frame header is invalid")
            admit((sides & 0x3FFF) + 1, (sides >> 14 & 0x3FFF) + 1)
        else:
            _require(at > 20, "it has no header")
        has_picture |= kind in (b"VP8 ", b"VP8L", b"ANMF")
        at += length + length % 2
    _require(has_picture, "it has no picture")
    return data
