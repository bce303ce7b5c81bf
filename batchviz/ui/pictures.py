"""Arrays that are images, as images: channel first or last, grey, or stacked frames."""

import base64
import io

import numpy as np

_LEAST_SIDE = 7
_MOST_CHANNELS = 16
_MOST_FRAMES = 4
_GAP = 2
_ATTEMPTS = ((192, "png"), (192, "jpeg"), (128, "jpeg"), (88, "jpeg"))
_MOST_BYTES = 4500


def is_image(shape: tuple[int, ...] | None) -> bool:
    """Whether two neighbouring axes are long enough for a picture, and the others short."""
    return _axes(shape or ()) is not None


def data_url(array: np.ndarray) -> str:
    """A small picture of an image, with stacked frames two to a row."""
    from PIL import Image

    first = _axes(array.shape) or 0
    pixels = np.moveaxis(_bytes(array), (first, first + 1), (0, 1))
    pixels = pixels.reshape(*pixels.shape[:2], -1)
    depth = 3 if pixels.shape[2] % 3 == 0 else 1
    frames = np.split(pixels, pixels.shape[2] // depth, axis=2)[-_MOST_FRAMES:]
    joined = _tiled(frames)
    image = Image.fromarray(joined if depth == 3 else joined[..., 0])
    for side, kind in _ATTEMPTS:  # Exact pixels, unless they are too heavy to send.
        image.thumbnail((side, side))
        image.save(encoded := io.BytesIO(), kind, quality=60)
        if encoded.tell() <= _MOST_BYTES:
            break
    return f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"


def _tiled(frames: list[np.ndarray]) -> np.ndarray:
    """Frames in reading order, with a grey line between them."""
    (height, width, depth), across = frames[0].shape, min(len(frames), 2)
    down = -(-len(frames) // across)
    sheet = np.full((down * (height + _GAP), across * (width + _GAP), depth), 128, np.uint8)
    for number, frame in enumerate(frames):
        top, left = number // across * (height + _GAP), number % across * (width + _GAP)
        sheet[top : top + height, left : left + width] = frame
    return sheet[:-_GAP, :-_GAP]


def _axes(shape: tuple[int, ...]) -> int | None:
    """The first of the two axes that are height and width."""
    if not 2 <= len(shape) <= 4 or 0 in shape:
        return None
    first = max(range(len(shape) - 1), key=lambda axis: min(shape[axis : axis + 2]))
    rest = shape[:first] + shape[first + 2 :]
    fits = min(shape[first : first + 2]) >= _LEAST_SIDE and max(rest, default=1) <= _MOST_CHANNELS
    return first if fits else None


def _bytes(array: np.ndarray) -> np.ndarray:
    """Bytes as they are, unless nearly black; other numbers stretched to fill them."""
    if array.dtype == np.uint8 and array.max() >= 32:
        return array
    values = np.nan_to_num(array.astype(float), posinf=0, neginf=0)
    least = min(values.min(), 0)
    return ((values - least) * (255 / (max(values.max(), 1) - least))).astype(np.uint8)
