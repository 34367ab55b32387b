import io
import subprocess
import sys
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from aftercommit_thumbnail import formats
from aftercommit_thumbnail.errors import ApiError, Code

from .pictures import HTML, ORDINARY, SVG, chunk, encode, interlaced_rows, noise, raw_png

KINDS = {"JPEG": "image/jpeg", "PNG": "image/png", "GIF": "image/gif", "WEBP": "image/webp"}


def verdict(data, content_type, max_pixels=50_000_000):
    try:
        formats.check(data, formats.format_of(content_type), max_pixels)
    except ApiError as error:
        return error.code
    return None


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_file_passes(name):
    content_type, data = ORDINARY[name]
    assert verdict(data, content_type) is None
    assert verdict(data + b"\0\0trailing bytes, as of a motion photo", content_type) is None


@pytest.mark.parametrize("name", ORDINARY)
@pytest.mark.parametrize("decoded_pixels", [0, formats.DECODED_PIXELS])
def test_truncated_file_is_refused_whether_or_not_it_is_decoded(name, decoded_pixels, monkeypatch):
    monkeypatch.setattr(formats, "DECODED_PIXELS", decoded_pixels)
    content_type, data = ORDINARY[name]
    for length in (5, 20, len(data) // 4, len(data) // 2, len(data) * 9 // 10, len(data) - 1):
        assert verdict(data[:length], content_type) == Code.INVALID_IMAGE_CONTENT_TYPE, length


@pytest.mark.parametrize(("kind", "content_type"), KINDS.items())
def test_other_content_is_refused_even_behind_the_right_first_bytes(kind, content_type):
    start = encode(noise(), kind)[: {"JPEG": 3, "PNG": 8, "GIF": 6, "WEBP": 12}[kind]]
    others = [encode(noise(), other) for other in (*KINDS, "BMP", "TIFF") if other != kind]
    for data in (b"", HTML, SVG, start + HTML, start + SVG, *others):
        assert verdict(data, content_type) == Code.INVALID_IMAGE_CONTENT_TYPE


@pytest.mark.parametrize("name", ["PNG", "GIF", "WebP", "AVIF", "TIFF", "BMP", "HEIC"])
def test_file_with_the_wrong_extension_is_told_what_it_is(name):
    data = b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" if name == "HEIC" else encode(noise(), name)
    with pytest.raises(ApiError, match=f"declared as image/jpeg, but it is {name}"):
        formats.check(data, formats.JPEG, 50_000_000)


@pytest.mark.parametrize("name", ORDINARY)
def test_pixel_limit_is_exact(name):
    content_type, data = ORDINARY[name]
    width, height = Image.open(io.BytesIO(data)).size
    assert verdict(data, content_type, width * height) is None
    assert verdict(data, content_type, width * height - 1) == Code.INVALID_IMAGE_SIZE


def test_gif_frame_that_overhangs_its_canvas_counts_towards_the_limit():
    data = bytearray(ORDINARY["gif"][1])
    data[6:10] = b"\1\0\1\0"
    assert verdict(bytes(data), "image/gif", 100) == Code.INVALID_IMAGE_SIZE


def test_png_with_megabytes_of_compressed_metadata_passes():
    profile = chunk(b"zTXt", b"Raw profile type xmp\0\0" + zlib.compress(b"x" * 5_000_000))
    assert verdict(raw_png(1, 1, b"\0\0", extra=profile), "image/png") is None


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(1, 20), st.integers(1, 20))
def test_interlaced_png_needs_exactly_its_rows(width, height):
    rows = interlaced_rows(width, height)
    assert verdict(raw_png(width, height, rows, interlace=1), "image/png") is None
    assert verdict(raw_png(width, height, rows[:-1], interlace=1), "image/png") is not None


@settings(derandomize=True, deadline=None, max_examples=600)
@given(
    st.sampled_from(sorted(ORDINARY)),
    st.lists(st.tuples(st.integers(0, 700), st.integers(0, 255)), min_size=1, max_size=4),
)
def test_damaged_file_passes_or_is_refused_and_never_raises_anything_else(name, changes):
    content_type, original = ORDINARY[name]
    data = bytearray(original)
    for position, value in changes:
        data[position % len(data)] = value
    refusals = (Code.INVALID_IMAGE_CONTENT_TYPE, Code.INVALID_IMAGE_SIZE)
    assert verdict(bytes(data), content_type) in (None, *refusals)


def test_memory_does_not_grow_with_the_pixels(tmp_path):
    blank = Image.new("L", (6000, 4000))
    options = {"JPEG": {"progressive": True}, "WEBP": {"lossless": True, "method": 0}}
    for kind in KINDS:
        (tmp_path / kind).write_bytes(encode(blank, kind, **options.get(kind, {})))
    program = """
import pathlib, sys, psutil, threading, time
from aftercommit_thumbnail import formats
def check_all():
    for file in pathlib.Path(sys.argv[1]).iterdir():
        formats.check(file.read_bytes(), formats.format_of(f"image/{file.name}"), 50_000_000)
    print("passed")
before = peak = psutil.Process().memory_info().rss
(thread := threading.Thread(target=check_all)).start()
while thread.is_alive():
    peak = max(peak, psutil.Process().memory_info().rss)
    time.sleep(0.001)
print(peak - before)
"""
    passed, growth = subprocess.check_output([sys.executable, "-c", program, tmp_path]).split()
    assert passed == b"passed"
    assert int(growth) < 16 << 20


@pytest.mark.parametrize(
    "written", ["image/jpeg", "IMAGE/JPEG", "image/jpg", " Image/JPG ; charset=binary"]
)
def test_content_type_is_read_as_users_write_it(written):
    assert formats.format_of(written) is formats.JPEG


@pytest.mark.parametrize("written", ["", "jpeg", "image/svg+xml", "text/html; x=image/png"])
def test_other_content_types_are_refused(written):
    assert verdict(b"", written) == Code.INVALID_IMAGE_CONTENT_TYPE
