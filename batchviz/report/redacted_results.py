"""A check's result with all taken out that could quote the data."""

import inspect
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, lru_cache
from types import CodeType

from batchviz.checks import Check, CheckResult, Finding, Status
from batchviz.report.aliases import Aliases

# A shorter sentence, such as "It is 0.", could stand in the source by chance.
_FEWEST_WORDS = 6


def redacted_result(result: CheckResult, aliases: Aliases, is_public: bool) -> CheckResult:
    """The result as a default report records it: places, counts and fixed words, but no values.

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
        detail=aliases.message(_fixed_sentences(finding.detail), quotes_code=True),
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


def _fixed_sentences(detail: str) -> str:
    """The sentences of a detail that stand word for word in the source of the built-in checks.

    They name the mistake, and no value or name can have been put into them.
    """
    sentences = re.split(r"(?<=\.) ", detail)
    long_enough = (each for each in sentences if len(each.split()) >= _FEWEST_WORDS)
    return " ".join(each for each in long_enough if each in _built_in_sentences())


@cache
def _built_in_sentences() -> frozenset[str]:
    """Each sentence of each string literal in `batchviz.checks`, all of which has been imported."""
    sentences: set[str] = set()
    for name, module in list(sys.modules.items()):
        if name.startswith("batchviz.checks."):
            code = module.__spec__.loader.get_code(name)  # type: ignore[union-attr]
            for literal in _strings_in(code):
                sentences.update(re.split(r"(?<=\.) ", literal.strip()))
    return frozenset(sentences)


@lru_cache(maxsize=64)
def _literals(check: Check) -> frozenset[str]:
    """The string literals of the function that a check runs."""
    return frozenset(_strings_in(getattr(inspect.unwrap(check.run), "__code__", None)))


def _strings_in(constant: object) -> Iterator[str]:
    """The string literals of compiled code, and of the functions that it defines."""
    if isinstance(constant, CodeType):
        for each in constant.co_consts:
            yield from _strings_in(each)
    elif isinstance(constant, str):
        yield constant
