"""Which recorded behaviour of a library holds for a given version."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from batchviz.slicing.geometry import SlicingError

RAY = "Ray"
NEWEST_RAY = "2.61.0"
# Stands for the last patch of a minor release, in a `Release`.
ANY_PATCH = 9999

# Major, minor and patch.
Release = tuple[int, int, int]


@dataclass(frozen=True)
class Recording:
    """The behaviour recorded on one release, and the releases known to share it.

    Attributes:
        version: The release that was run.
        since: The first release that behaves so. Without a patch, the minor release's first.
        until: The last one. Without a patch, the minor release's last.
        quirks: Arguments that make the rule behave as this release does.
        package: Whose releases these are, as messages name it.
    """

    version: str = NEWEST_RAY
    since: tuple[int, ...] = (2, 61)
    until: tuple[int, ...] = (2, 61)
    quirks: Mapping[str, Any] = field(default_factory=dict)
    package: str = RAY


def release_of(version: str, example: Recording | None = None) -> Release:
    """Return the numbers of a version such as "2.9" or "v2.9.3.dev0".

    Raises:
        SlicingError: It is no version. The message shows the example's, by default Ray's newest.
    """
    match = re.match(r"v?(\d{1,4})\.(\d{1,4})(?:\.(\d{1,4}))?", str(version))
    if not match:
        example = example or Recording()
        raise SlicingError(
            f"{version!r} is not a {example.package} version, such as {example.version}."
        )
    return int(match[1]), int(match[2]), int(match[3] or 0)


def recording_for(
    recordings: Sequence[Recording], version: str | None
) -> tuple[Recording | None, str | None]:
    """Return the recording to use for a version, and a note if it was made on another.

    Args:
        recordings: Oldest first. If there are none, the result is `(None, None)`.
        version: None stands for the newest recording.
    """
    if not recordings:
        return None, None
    newest = recordings[-1]
    if version is None:
        return newest, None
    release = release_of(version, newest)
    used = next((each for each in recordings if release <= (*each.until, ANY_PATCH)), newest)
    if used.version in (version, f"{version}.0"):
        return used, None
    name = f"{used.package} {version}"
    if used.since <= release <= (*used.until, ANY_PATCH):
        return used, f"{name} cuts as {used.version} does, on which this was recorded."
    return used, f"How {name} cuts is not known; this is what {used.version} does."
