"""Arrays that are images, as images: channel first or last, grey, or several stacked."""

import base64
import io
import math

import numpy as np

# MiniGrid's 7 x 7 view is the smallest image in common use.
_LEAST_SIDE = 7
# Four stacked RGBA images.
_MOST_CHANNELS = 16
# Of a stack the last four are shown, two to a row, this many pixels apart.
_MOST_TILES, _GAP = 4, 2
# Sides and formats, tried in turn until one fits: a table of ten images then stays under 60 kB.
_ATTEMPTS = ((192, "png"), (192, "jpeg"), (128, "jpeg"), (88, "jpeg"))
_MOST_BYTES = 4500
# Bytes that all lie below this are class numbers or look black, and are stretched like floats.
_LEAST_BRIGHT = 32


def is_image(shape: tuple[int, ...] | None) -> bool:
    """Return whether two neighbouring axes are long enough for an image, and the others short."""
    return _height_axis(shape or ()) is not None


def data_url(array: np.ndarray) -> str:
    """Return a thumbnail as a `data:` address, with the images of a stack side by side."""
    from PIL import Image

    first = _height_axis(array.shape) or 0
    pixels = np.moveaxis(_bytes(array), (first, first + 1), (0, 1))
    pixels = pixels.reshape(*pixels.shape[:2], -1)
    depth = _depth(pixels.shape[2])
    tiles = np.split(pixels, pixels.shape[2] // depth, axis=2)[-_MOST_TILES:]
    joined = _tiled(tiles)
    image = Image.fromarray(joined if depth == 3 else joined[..., 0])
    for side, kind in _ATTEMPTS:  # Exact pixels, unless they are too heavy to send.
        image.thumbnail((side, side))
        image.save(encoded := io.BytesIO(), kind, quality=60)
        if encoded.tell() <= _MOST_BYTES:
            break
    return f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"


def describe_stack(shape: tuple[int, ...]) -> str:
    """Return which images of a stack `data_url` shows, and in what order; nothing for one image."""
    first = _height_axis(shape) or 0
    channels = math.prod(shape[:first] + shape[first + 2 :])
    count = channels // _depth(channels)
    if count == 1:
        return ""
    shown = range(count)[-_MOST_TILES:]
    return f"images {shown[0]} to {shown[-1]} of a stack of {count}, in reading order"


def _depth(channels: int) -> int:
    """Return how many of a stack's channels make one image: three if they divide so, else one."""
    return 3 if channels % 3 == 0 else 1


def _tiled(tiles: list[np.ndarray]) -> np.ndarray:
    """Return (height, width, depth) images as one, in reading order, with grey between them."""
    (height, width, depth), across = tiles[0].shape, min(len(tiles), 2)
    down = math.ceil(len(tiles) / across)
    sheet = np.full((down * (height + _GAP), across * (width + _GAP), depth), 128, np.uint8)
    for number, tile in enumerate(tiles):
        top, left = number // across * (height + _GAP), number % across * (width + _GAP)
        sheet[top : top + height, left : left + width] = tile
    return sheet[:-_GAP, :-_GAP]


def _height_axis(shape: tuple[int, ...]) -> int | None:
    """Return the axis of the height, which that of the width follows; `None` if it is no image."""
    if not 2 <= len(shape) <= 4 or 0 in shape:
        return None
    # Height and width are the neighbouring axes whose shorter one is longest.
    first = max(range(len(shape) - 1), key=lambda axis: min(shape[axis : axis + 2]))
    rest = shape[:first] + shape[first + 2 :]
    fits = min(shape[first : first + 2]) >= _LEAST_SIDE and max(rest, default=1) <= _MOST_CHANNELS
    return first if fits else None


def _bytes(array: np.ndarray) -> np.ndarray:
    """Return the array as uint8: bytes as they are, and other numbers stretched to 0–255."""
    if array.dtype == np.uint8 and array.max() >= _LEAST_BRIGHT:
        return array
    values = np.nan_to_num(array.astype(float), posinf=0, neginf=0)
    least = min(values.min(), 0)
    return ((values - least) * (255 / (max(values.max(), 1) - least))).astype(np.uint8)
