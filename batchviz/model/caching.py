"""Answers that are worked out once for a batch, a column or a plan, and go when it goes."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

Owner = TypeVar("Owner")
Key = TypeVar("Key")
Value = TypeVar("Value")
Keyed = Callable[[Owner, Key], Value]


def weak_cache(make: Callable[[Owner], Value]) -> Callable[[Owner], Value]:
    """Remembers a function's answer for as long as its argument lives."""
    answers: WeakKeyDictionary[Owner, Value] = WeakKeyDictionary()

    @wraps(make)
    def remembered(owner: Owner) -> Value:
        if owner not in answers:
            answers[owner] = make(owner)
        return answers[owner]

    return remembered


def weak_cache_by_key(keep: int) -> Callable[[Keyed[Owner, Key, Value]], Keyed[Owner, Key, Value]]:
    """Like `weak_cache`, for a function of an owner and a key. It keeps the last few answers."""

    def decorate(make: Keyed[Owner, Key, Value]) -> Keyed[Owner, Key, Value]:
        answers: WeakKeyDictionary[Owner, dict[Key, Value]] = WeakKeyDictionary()

        @wraps(make)
        def remembered(owner: Owner, key: Key) -> Value:
            known = answers.get(owner, {})
            if key not in known:
                # A new dict, since another viewer's thread may be reading the old one.
                known = answers[owner] = dict([*known.items(), (key, make(owner, key))][-keep:])
            return known[key]

        return remembered

    return decorate
