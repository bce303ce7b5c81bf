"""Every check that this process knows: ours, and the users' own."""

import re
from collections.abc import Iterable

from batchviz.checks import alignment, episodes, estimates, job, shapes, slices, tokens, values
from batchviz.checks.base import Check
from batchviz.model import SettingsError, words

BUILT_IN: dict[str, tuple[Check, ...]] = {
    "A watched job": job.CHECKS,
    "Shapes and lengths": tokens.with_variants(shapes.CHECKS),
    "Slicing": slices.CHECKS,
    "Values": tokens.with_variants(values.CHECKS),
    "Episodes": job.in_a_job(tokens.with_variants(episodes.CHECKS)),
    "Alignment of columns": job.in_a_job(tokens.with_variants(alignment.CHECKS)),
    "Advantages, returns and log-probabilities": job.in_a_job(
        tokens.with_variants(estimates.CHECKS)
    ),
    "Responses of language models": tokens.CHECKS,
}
CHECKS: dict[str, Check] = {check.code: check for group in BUILT_IN.values() for check in group}
_BUILT_IN_CODES = frozenset(CHECKS)


def register(check: Check) -> None:
    """Adds a user's check, or replaces their earlier one of that code.

    Raises:
        SettingsError: The code is malformed or ours, or a cause that it names is no check.
    """
    if not re.fullmatch(r"[a-z0-9]+([-_.][a-z0-9]+)*", check.code):
        raise SettingsError(f"Write a check's code like `big-bonus`, not {words.code(check.code)}.")
    if check.code in _BUILT_IN_CODES:
        raise SettingsError(f"`{check.code}` is the code of a built-in check; choose another.")
    require_known(code for code in check.follows if code != check.code)
    CHECKS[check.code] = check


def groups() -> dict[str, tuple[Check, ...]]:
    """All checks by heading, the users' own last."""
    own = tuple(check for code, check in CHECKS.items() if code not in _BUILT_IN_CODES)
    return {**BUILT_IN, "From plug-ins": own} if own else BUILT_IN


def named(code: str) -> Check:
    """The check with this code. Raises `SettingsError` if there is none."""
    if code not in CHECKS:
        known = ", ".join(CHECKS)
        raise SettingsError(
            f"There is no check {words.code(code)}. Your own need --plugin. There are: {known}."
        )
    return CHECKS[code]


def require_known(codes: Iterable[str]) -> None:
    """Raises `SettingsError` unless each code is that of a check."""
    for code in codes:
        named(code)


require_known(code for check in CHECKS.values() for code in check.follows)
