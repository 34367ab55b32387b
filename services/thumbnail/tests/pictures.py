"""Image files as cameras, editors and browsers write them."""

import io
import random
import struct
import zlib

from PIL import Image


def noise(size=(64, 48), mode="RGB", seed=0):
    pixels = random.Random(seed).randbytes(size[0] * size[1] * 3)
    return Image.frombytes("RGB", size, pixels).convert(mode)


def encode(picture, kind, **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def png(seed=0):
    """Every seed gives other bytes of the same length."""
    return encode(noise(seed=seed), "PNG", compress_level=0)


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def raw_png(width, height, rows, depth=8, colour=0, interlace=0, extra=b""):
    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlace)
    chunks = chunk(b"IHDR", header) + extra + chunk(b"IDAT", zlib.compress(rows))
    return b"\x89PNG\r\n\x1a\n" + chunks + chunk(b"IEND", b"")


ADAM7 = [
    "16462646",
    "77777777",
    "56565656",
    "77777777",
    "36463646",
    "77777777",
    "56565656",
    "77777777",
]


def interlaced_rows(width, height):
    """Grey rows in Adam7 order, which Pillow reads and does not write."""
    rows = b""
    for number in "1234567":
        for y in range(height):
            if row := bytes((x + y) % 256 for x in range(width) if ADAM7[y % 8][x % 8] == number):
                rows += b"\0" + row
    return rows


def _exif_with_preview():
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "Camera"
    return exif.tobytes() + encode(noise((16, 12)), "JPEG")


def _frames(kind, **options):
    more = [noise(seed=seed) for seed in (1, 2)]
    return encode(noise(), kind, save_all=True, append_images=more, **options)


ORDINARY = {
    "jpeg": ("image/jpeg", encode(noise(), "JPEG")),
    "jpeg-exif": ("image/jpeg", encode(noise(), "JPEG", exif=_exif_with_preview())),
    "jpeg-mpo": ("image/jpeg", _frames("MPO")),
    "jpeg-progressive": ("image/jpeg", encode(noise(), "JPEG", progressive=True)),
    "jpeg-cmyk": ("image/jpeg", encode(noise(mode="CMYK"), "JPEG")),
    "jpeg-grey": ("image/jpeg", encode(noise(mode="L"), "JPEG", restart_marker_blocks=2)),
    "jpeg-icc": ("image/jpeg", encode(noise(), "JPEG", icc_profile=bytes(70_000))),
    "jpeg-one-pixel": ("image/jpeg", encode(noise((1, 1)), "JPEG")),
    "png": ("image/png", png()),
    "png-alpha": ("image/png", encode(noise(mode="RGBA"), "PNG")),
    "png-palette": ("image/png", encode(noise(mode="P"), "PNG")),
    "png-1-bit": ("image/png", encode(noise((13, 7), "1"), "PNG")),
    "png-16-bit": ("image/png", raw_png(5, 4, bytes(4 * (1 + 5 * 8)), depth=16, colour=6)),
    "png-interlaced": ("image/png", raw_png(13, 9, interlaced_rows(13, 9), interlace=1)),
    "png-animated": ("image/png", _frames("PNG")),
    "png-many-chunks": ("image/png", encode(noise((300, 300)), "PNG")),
    "gif": ("image/gif", encode(noise(), "GIF")),
    "gif-animated": ("image/gif", _frames("GIF", loop=0, disposal=2, comment="made for a test")),
    "webp": ("image/webp", encode(noise(), "WEBP")),
    "webp-lossless": ("image/webp", encode(noise(), "WEBP", lossless=True)),
    "webp-exif": ("image/webp", encode(noise(mode="RGBA"), "WEBP", exif=_exif_with_preview())),
    "webp-animated": ("image/webp", _frames("WEBP")),
}

HTML = b"<!doctype html><html><body><script>document.title = 'hello'</script></body></html>"
SVG = b'<svg xmlns="http://www.w3.org/2000/svg" width="8" height="8"><circle r="4"/></svg>'
