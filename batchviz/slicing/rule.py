"""What a slicing rule declares: its names, parameters and recorded versions."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from batchviz.slicing.cuts import Cuts
from batchviz.slicing.geometry import MAX_NUMBER, Ints, SlicingError, as_lengths

NEWEST_RAY = "2.61.0"


@dataclass(frozen=True)
class Recording:
    """The behaviour recorded on one Ray, and the releases known to share it.

    Attributes:
        version: The release that was run.
        since: The first minor release that behaves so.
        until: The last one.
        quirks: Arguments that make the rule behave as this release does.
    """

    version: str = NEWEST_RAY
    since: tuple[int, int] = (2, 61)
    until: tuple[int, int] = (2, 61)
    quirks: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Rule:
    """One way of cutting a batch.

    Attributes:
        name: What `plan` and `--rule` call it.
        title: A short name for a menu.
        cut: Takes a geometry and the parameters; raises `Failure` where the library would fail.
        noun: What it calls a slice.
        size_param: The parameter that a plain size sets.
        setting: The user's name for that size.
        size_optional: Whether the rule can do without a size.
        defaults: The other parameters. None leaves the choice to the rule.
        recordings: RLlib's behaviours, oldest first; none for a rule that is not RLlib's.
        repeats: Why the rule repeats steps, if it does so on purpose.
        feeds_loss: Whether a slice is trained on as it is, not stored for replay.
    """

    name: str
    title: str
    cut: Callable[..., Cuts] = field(repr=False)
    noun: str = "slice"
    size_param: str | None = "size"
    setting: str = "size"
    size_optional: bool = False
    defaults: Mapping[str, Any] = field(default_factory=dict)
    recordings: tuple[Recording, ...] = ()
    repeats: str | None = None
    feeds_loss: bool = True

    @property
    def versions(self) -> tuple[str, ...]:
        """The recorded Ray versions, oldest first."""
        return tuple(recording.version for recording in self.recordings)

    def bind(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Check the given parameters and fill in the others. None counts as not given."""
        params = ({self.size_param: None} if self.size_param else {}) | dict(self.defaults)
        for name, value in given.items():
            if name not in params:
                known = ", ".join(f"`{known}`" for known in params)
                raise SlicingError(f"`{self.name}` has no parameter {name!r}; it takes {known}.")
            if value is not None:
                usual = _switch if isinstance(params[name], bool) else _whole_number
                params[name] = _READERS.get(name, usual)(value, name)
        if self.size_param and params[self.size_param] is None and not self.size_optional:
            raise SlicingError(f"`{self.name}` needs `{self.size_param}`.")
        return params

    def recording_for(self, version: str | None) -> tuple[Recording | None, str | None]:
        """Return the behaviour to use for a Ray version, and a note if it is another's."""
        if not self.recordings:
            return None, None
        if version is None:
            return self.recordings[-1], None
        match = re.match(r"v?(\d{1,4})\.(\d{1,4})", str(version))
        if not match:
            raise SlicingError(f"{version!r} is not a Ray version, such as {NEWEST_RAY}.")
        release = int(match[1]), int(match[2])
        used = next((r for r in self.recordings if release <= r.until), self.recordings[-1])
        if used.version in (version, f"{version}.0"):
            return used, None
        if used.since <= release <= used.until:
            return used, f"Ray {version} cuts as {used.version} does, on which this was recorded."
        return used, f"How Ray {version} cuts is not known; this is what {used.version} does."


def _whole_number(value: Any, name: str) -> int:
    number: Any = value if isinstance(value, Real) and not isinstance(value, bool) else -1
    if not 0 <= number <= MAX_NUMBER or number != int(number):
        raise SlicingError(
            f"`{name}` must be a whole number from 0 to {MAX_NUMBER:,}, not {value!r}."
        )
    return int(number)


def _switch(value: Any, name: str) -> bool:
    if not np.isscalar(value) or value not in (True, False):
        raise SlicingError(f"`{name}` must be true or false, not {value!r}.")
    return bool(value)


def _pairs(value: Any, name: str) -> Ints:
    """Read (start, stop) pairs into shape (n, 2). A missing end becomes 0, as in RLlib."""
    problem = SlicingError(f"`{name}` must be pairs of whole numbers, such as [(0, 4), (4, 8)].")
    try:
        pairs = np.array(value, dtype=float).reshape(len(value), 2)
    except (TypeError, ValueError, OverflowError):
        raise problem from None
    pairs[np.isnan(pairs)] = 0
    if (np.abs(pairs) > MAX_NUMBER).any() or (pairs != pairs.round()).any():
        raise problem
    return pairs.astype(np.int64)


# Any other parameter is a switch if its default is one, and else a whole number.
_READERS: dict[str, Callable[[Any, str], Any]] = {
    "by_sequence": _switch,
    "windows": _pairs,
    "bounds": _pairs,
    "episode_lens": as_lengths,
}
