"""A well-known slip, in words."""

from typing import NamedTuple


class Mistake(NamedTuple):
    """What a finding says was done wrong, and what to do about it."""

    detail: str
    hint: str
