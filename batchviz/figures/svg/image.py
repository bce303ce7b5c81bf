"""SVG elements as an image that a page can hold."""

from urllib.parse import quote


def image_address(body: str, width: int, height: int) -> str:
    """Return the `data:` address of elements that are drawn in a box of this size."""
    box = f'viewBox="0 0 {width} {height}" preserveAspectRatio="none"'
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" {box}>{body}</svg>'
    return "data:image/svg+xml," + quote(svg.replace('"', "'"), safe=" '=/:")
