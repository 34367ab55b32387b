"""Image files of a given size."""

import io
import math
import random

from PIL import Image

_TRIAL_SIDE = 256


def noise(kind: str, at_most_bytes: int) -> bytes:
    """A square picture of random pixels, a few percent under the size."""
    bytes_per_pixel = len(_square(kind, _TRIAL_SIDE)) / _TRIAL_SIDE**2
    return _square(kind, math.isqrt(int(0.98 * at_most_bytes / bytes_per_pixel)))


def _square(kind: str, side: int) -> bytes:
    file = io.BytesIO()
    pixels = random.Random(side).randbytes(3 * side * side)
    Image.frombytes("RGB", (side, side), pixels).save(file, kind, quality=95, method=0)
    return file.getvalue()
