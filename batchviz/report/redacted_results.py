"""A check's result with all taken out that could quote the data."""

import inspect
from dataclasses import replace
from functools import lru_cache
from types import CodeType

from batchviz.checks import Check, CheckResult, Finding, Status
from batchviz.report.aliases import Aliases


def redacted_result(result: CheckResult, aliases: Aliases, is_public: bool) -> CheckResult:
    """The result as a default report records it: places and counts, but no details or values.

    Args:
        is_public: Whether its batch comes from a default report, so that no text can quote a value.
    """
    check = replace(result.check, safe_titles=True) if is_public else result.check
    needs = result.needs
    if result.status is not Status.BROKE and not _is_safe(needs, check):
        needs = "something that this batch lacks"
    findings = tuple(_finding(finding, check, aliases) for finding in result.findings)
    return replace(
        result, findings=findings, needs=aliases.message(needs, quotes_code=True), failure=""
    )


def _finding(finding: Finding, check: Check, aliases: Aliases) -> Finding:
    """The finding with the check's own explanation in place of any text that may quote data."""
    title = finding.title if _is_safe(finding.title, check) else check.fires.removesuffix(".")
    hint = finding.hint if _is_safe(finding.hint, check) else check.fix
    return replace(
        finding,
        title=aliases.message(title, quotes_code=not _vouches(check)),
        hint=aliases.message(hint, quotes_code=True),
        detail="",
        expected=None,
        actual=None,
        entry=(),
        evidence=None,
        column=aliases.column(finding.column),
        columns=tuple(filter(None, map(aliases.column, finding.columns))),
    )


def _is_safe(text: str, check: Check) -> bool:
    """Whether the check vouches for its texts, or this one stands as it is in its source code."""
    return not text or _vouches(check) or text in _literals(check)


def _vouches(check: Check) -> bool:
    """Whether the check says that its titles and hints quote no values."""
    return check.safe_titles or not check.reads_values


@lru_cache(maxsize=64)
def _literals(check: Check) -> frozenset[str]:
    """The string literals of the function that a check runs."""
    pending, literals = [getattr(inspect.unwrap(check.run), "__code__", None)], set()
    while pending:
        constant = pending.pop()
        if isinstance(constant, CodeType):
            pending += constant.co_consts
        elif isinstance(constant, str):
            literals.add(constant)
    return frozenset(literals)
