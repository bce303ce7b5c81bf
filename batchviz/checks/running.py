"""Runs the checks on one batch, so that one that breaks says so and hides no other."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, get_args

import numpy as np

from batchviz.checks.base import Check, Finding, Needs, NotApplicable, Severity
from batchviz.checks.catalogue import CHECKS, require_known
from batchviz.checks.context import SETTING_NAMES, CheckContext, PreparedBatch
from batchviz.checks.finding import Unit
from batchviz.model import Batch, SettingsError, Trait
from batchviz.model.progress import tracked
from batchviz.model.words import printable
from batchviz.settings import Settings

_LONGEST_FAILURE = 200  # Characters. An exception may quote a whole array.


class Status(StrEnum):
    """How far a check got. Reports store these values."""

    RAN = "ran"
    NOT_APPLICABLE = "not applicable"
    BLOCKED = "blocked"
    BROKE = "broke"


@dataclass(frozen=True, eq=False)
class CheckResult:
    """What one check made of one batch.

    Attributes:
        needs: What it lacks, if it did not run. This is for people; programs use `status`.
        missing_settings: The settings that would unblock it, if any would.
        settings_read: The result holds for as long as these settings keep their values.
        failure: The exception, if it broke. It may quote the data.
        recorded: Whether it is taken from a report, not worked out again.
        was_asked_for: Whether it is blocked although a report's sender, or the app, had set it up.
    """

    check: Check
    status: Status = Status.RAN
    findings: tuple[Finding, ...] = ()
    needs: str = ""
    missing_settings: tuple[str, ...] = ()
    settings_read: frozenset[str] = frozenset()
    failure: str = ""
    recorded: bool = False
    was_asked_for: bool = False

    def as_recorded(self) -> "CheckResult":
        """The result and its findings, marked as `recorded`."""
        findings = tuple(replace(finding, recorded=True) for finding in self.findings)
        return replace(self, findings=findings, recorded=True)


def run_checks(
    prepared: PreparedBatch, known: Mapping[str, CheckResult], known_under: Settings
) -> dict[str, CheckResult]:
    """Every check's result, by code.

    Args:
        known: Results from a report, a worker or other settings. One is reused unless it read a
            setting that now differs. Those of checks that this process lacks are kept too.
        known_under: The settings that were in force for `known`.
    """
    changed = prepared.settings.differences(known_under) if known else set()
    not_loaded = {code: result.check for code, result in known.items() if code not in CHECKS}
    results = {}
    with np.errstate(all="ignore"):
        for code, check in tracked("check", (CHECKS | not_loaded).items()):
            if code in known and changed.isdisjoint(known[code].settings_read):
                results[code] = known[code]
            else:
                results[code] = _run_again(check, prepared, known.get(code))
    return results


def _run_again(check: Check, prepared: PreparedBatch, earlier: CheckResult | None) -> CheckResult:
    """A check's result under new settings.

    Without its plug-in or a report's values, it is blocked before it reads any setting. It then
    still depends on those that it read `earlier`.
    """
    result = run_check(check, prepared)
    if earlier and result.status is Status.BLOCKED:
        return replace(result, settings_read=result.settings_read | earlier.settings_read)
    return result


def run_check(check: Check, prepared: PreparedBatch) -> CheckResult:
    """One check's result. It raises only if the user's settings do not fit the batch."""
    context = CheckContext(prepared)
    outcome: dict[str, Any]
    try:
        if check.reads_values and Trait.VALUES_WITHHELD in prepared.batch.traits:
            raise Needs("the values, which this report leaves out")
        found = check.run(context)
        outcome = {"findings": tuple(_completed(each, check, prepared.batch) for each in found)}
    except NotApplicable as lack:
        outcome = {"status": Status.NOT_APPLICABLE, "needs": str(lack)}
    except Needs as lack:
        missing = tuple(name for name in as_names(lack.settings) if name in SETTING_NAMES)
        outcome = {"status": Status.BLOCKED, "needs": str(lack), "missing_settings": missing}
    except SettingsError:
        raise
    except (Exception, SystemExit) as error:  # `sys.exit(0)` in a plug-in must not be a pass.
        outcome = {
            "status": Status.BROKE,
            "needs": "a fix, as it broke on this batch",
            "failure": printable(repr(error))[:_LONGEST_FAILURE],
        }
    return CheckResult(check, settings_read=frozenset(context.settings_read), **outcome)


def _completed(finding: Finding, check: Check, batch: Batch) -> Finding:
    """The finding with its check's defaults filled in. Raises if no page could show it."""
    if not isinstance(finding, Finding):
        raise TypeError(f"a check yields `Finding`s, not {type(finding).__name__}")
    if finding.unit not in get_args(Unit):
        raise ValueError(f"`unit` is one of {', '.join(get_args(Unit))}")
    follows = check.follows if finding.follows is None else as_names(finding.follows)
    try:
        require_known(follows)
    except SettingsError:
        raise ValueError(f"`follows` names an unknown check among {follows}") from None
    if finding.count < 0:
        raise ValueError("`count` is negative")
    where = _steps(finding.where, batch) if finding.unit == "step" else _indices(finding.where)
    column = None if finding.column is None else str(finding.column)
    return replace(
        finding,
        title=str(finding.title),
        detail=str(finding.detail),
        hint=str(finding.hint),
        code=check.code,
        where=where,
        count=int(finding.count or len(where) or 1),
        steps=None if finding.steps is None else _steps(finding.steps, batch),
        rows=None if finding.rows is None else _indices(finding.rows),
        tokens=None if finding.tokens is None else _token_ranges(finding.tokens, len(where)),
        entry=tuple(map(int, finding.entry)),
        column=column,
        columns=as_names(finding.columns or column or ()),
        expected=_plain(finding.expected),
        actual=_plain(finding.actual),
        severity=max(Severity(finding.severity), check.severity, key=lambda each: each.rank),
        follows=follows,
        blames_steps=check.blames_steps,
    )


def as_names(names: str | Iterable[str]) -> tuple[str, ...]:
    """One name, or several, as a tuple."""
    return (names,) if isinstance(names, str) else tuple(map(str, names))


def _steps(where: Any, batch: Batch) -> np.ndarray:
    """Like `_indices`, for steps. The step after the last stands for a final observation."""
    steps = _indices(where)
    if steps.max(initial=0) > batch.steps:
        raise ValueError(f"a finding names a step past the batch's {batch.steps}")
    return steps


def _indices(where: Any) -> np.ndarray:
    """Indices from one index, a list of them, a boolean mask, or what `np.nonzero` makes of one."""
    if isinstance(where, tuple) and len(where) == 1:
        (where,) = where
    places = np.atleast_1d(where)
    if places.ndim == 1 and places.dtype == bool:
        return np.flatnonzero(places)
    if places.ndim != 1 or (len(places) and (places.dtype.kind not in "iu" or places.min() < 0)):
        raise ValueError("`where` is a list of indices from 0, or a mask with one axis")
    return places.astype(np.int64, copy=False)


def _token_ranges(tokens: Any, count: int) -> np.ndarray:
    """(count, 2) ranges of tokens. Raises unless there is one for each of a finding's places."""
    return _indices(np.ravel(tokens)).reshape(count, 2)


def _plain(value: Any) -> Any:
    """The value as JSON can hold it: NaN, infinity and other objects become text."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value if value is None or isinstance(value, int | float) else str(value)
