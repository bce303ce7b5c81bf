"""What people write about a batch, in a workspace or in a report."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Pin:
    """What in an entry a note is about.

    Attributes:
        batch: Which of the source's batches, as `index` counts them in a diagnosis.
        policy: Which policy of that batch.
        code: For a finding, its code.
        column: For a finding, its column.
        start: With `stop`, the range `[start, stop)` of steps or slices.
        settings: For a slice, the slicing that it is one of, in the writer's own words or JSON.
        given: The settings that the writer had given, as JSON; `None` if that is not known.
        rows: `[start, stop)` of the rows that the writer had in view.
    """

    kind: Literal["batch", "finding", "slice", "steps"] = "batch"
    batch: int = 0
    policy: str | None = None
    code: str | None = None
    column: str | None = None
    start: int | None = None
    stop: int | None = None
    settings: str | None = None
    given: str | None = None
    rows: tuple[int, int] | None = None


@dataclass(frozen=True)
class Note:
    """A note with its replies, oldest first. `time` is in seconds since the epoch."""

    id: int = 0
    author: str = ""
    text: str = ""
    time: float = 0.0
    pin: Pin = Pin()
    resolved: bool = False
    replies: tuple["Note", ...] = ()
    edited: bool = False
