"""Runs the checks on one batch, and puts causes above their consequences."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from batchviz.checks.base import Check, Finding, Needs, Severity
from batchviz.checks.subject import Subject
from batchviz.model import BatchvizError
from batchviz.model.words import printable


@dataclass(frozen=True)
class Outcome:
    """What one check made of one batch: findings, none, or what it lacks."""

    findings: tuple[Finding, ...] = ()
    needs: str | None = None


def run(check: Check, subject: Subject) -> Outcome:
    """Runs one check. One that breaks on strange data says so, and hides no other."""
    try:
        with np.errstate(all="ignore"):
            return Outcome(tuple(_completed(finding, check) for finding in check.run(subject)))
    except Needs as lack:
        return Outcome(needs=str(lack))
    except BatchvizError:
        raise
    except Exception as error:
        return Outcome(
            needs=f"a fix in batchviz, where it broke with {printable(repr(error))[:200]}"
        )


def ranked(outcomes: Mapping[str, Outcome]) -> tuple[Finding, ...]:
    """All findings: the worst first, each followed by those that it explains."""
    findings = [finding for outcome in outcomes.values() for finding in outcome.findings]
    stories: dict[Finding, list[Finding]] = {}
    causes = {finding: _cause(finding, findings) for finding in findings}
    for finding in findings:
        root, seen = finding, {finding}
        while (cause := causes[root]) and cause not in seen:
            root = cause
            seen.add(cause)
        if root is finding or causes[root]:
            stories.setdefault(finding, [])
        else:
            stories.setdefault(root, []).append(replace(finding, cause=root))
    told = ([root, *rest] for root, rest in stories.items())
    return tuple(finding for story in sorted(told, key=worst_rank) for finding in story)


def worst_rank(findings: Iterable[Finding]) -> int:
    """The rank of the worst severity; past all of them if there is no finding."""
    return min((finding.severity.rank for finding in findings), default=len(Severity))


def _completed(finding: Finding, check: Check) -> Finding:
    where = np.asarray(finding.where, np.int64)
    return replace(
        finding,
        code=check.code,
        where=where,
        count=int(finding.count or len(where) or 1),
        columns=finding.columns or ((finding.column,) if finding.column else ()),
        severity=max(finding.severity, check.severity, key=lambda severity: severity.rank),
        follows=check.follows if finding.follows is None else finding.follows,
    )


def _cause(finding: Finding, findings: Sequence[Finding]) -> Finding | None:
    candidates = (
        other
        for code in finding.follows or ()
        for other in findings
        if other.code == code and other is not finding and other.severity is not Severity.NOTE
    )
    return next(candidates, None)
