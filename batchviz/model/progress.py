"""How far the work has got, for a terminal to show."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

LISTENER: ContextVar[Callable[[str, int, int], None] | None] = ContextVar("progress", default=None)
"""Is told the noun, the number and the count as each item begins, and number 0 after the last."""


def tracked(noun: str, items: Collection[T]) -> Iterable[T]:
    """The items, counted off to the listener if there is one."""
    listener = LISTENER.get()
    if listener is None:
        return items

    def counted_off() -> Iterator[T]:
        for number, item in enumerate(items, 1):
            listener(noun, number, len(items))
            yield item
        listener(noun, 0, 0)

    return counted_off()
