"""The spelling that messages share. In a message, text between backticks is a name or a value."""

from collections.abc import Iterable

import numpy as np

LONGEST_NAME = 120


def printable(text: object) -> str:
    """Text on one line, with control characters spelled out, so that no terminal obeys them."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def code(name: object) -> str:
    """A name from the user's data, as a span that it cannot break out of."""
    text = printable(str(name)[: LONGEST_NAME + 1]).replace("`", "'") or "''"
    return f"`{text[:LONGEST_NAME]}…`" if len(text) > LONGEST_NAME else f"`{text}`"


def spans(message: str) -> list[tuple[str, bool]]:
    """A message in pieces, each with whether it is a name or a value."""
    return [(text, index % 2 == 1) for index, text in enumerate(message.split("`")) if text]


def counted(count: int, noun: str) -> str:
    """`1 step`, `5,000 steps`, `2 minibatches`."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}{'es' if noun.endswith(('tch', 'nch', 's')) else 's'}"


def listed(items: Iterable[str], most: int = 4) -> str:
    """`a`, `a and b`, `a, b and c`, `a, b, c and 5 more`."""
    texts = list(items)
    if len(texts) > most:
        texts = [*texts[: most - 1], f"{len(texts) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def located(noun: str, indices: np.ndarray) -> str:
    """`step 96`, `steps 3 and 9`, `steps 4–7`, `12 steps (first step 3)`."""
    first, count, plural = int(indices[0]), len(indices), counted(2, noun)[2:]
    if count == 1:
        return f"{noun} {first:,}"
    if count > 2 and (np.diff(indices) == 1).all():
        return f"{plural} {first:,}–{int(indices[-1]):,}"
    if count <= 3:
        return f"{plural} {listed(f'{index:,}' for index in indices)}"
    return f"{count:,} {plural} (first {noun} {first:,})"
