"""Searching entries by the words that their rows show."""

import re
import unicodedata

# Only bounds what a visitor can send; real searches are far shorter.
_MOST_TERMS = 20
# "batch 7" is one term, so that it does not find batch 3 with 7 errors.
_TERM = re.compile(r"(?:batch|capture) \d+(?!\S)|\S+")
# A number is no part of a longer one, such as 1,000 or 0.5, nor of a hexadecimal id. It may end a
# word, as in `step7`, which is known from an id by a letter past f.
_START_OF_NUMBER = r"(?<![a-z\d])(?<!\d[,.])(?:[a-f]*[g-z][a-z]*)?"
_END_OF_NUMBER = r"(?![a-z\d]|[,.]\d)"

SHOWN_TEXT = """printf('%s\n%s\n%s\n%s\n%s', name, run, problem,
    iif(severity = '', '', severity || ' faulty'),
    json_extract(summary, '$.headline', '$.verdict', '$.codes'))"""
"""SQL for all that a row says of an entry."""


def pattern_for(search: str) -> str:
    """Return a regular expression for `matches`, for texts that hold every term of a search.

    A word may be part of a longer one. A number must be whole: 23 finds `batch_023` but not 237.
    """
    terms = _TERM.findall(_folded(" ".join(search.split())))[:_MOST_TERMS]
    return "".join(f"(?=.*{_term_pattern(term)})" for term in terms)


def matches(pattern: str, text: str) -> bool:
    """Return whether a text has a pattern of `pattern_for`. SQL calls it, by this name."""
    return re.match(pattern, _folded(text), re.DOTALL) is not None


def _term_pattern(term: str) -> str:
    word, _, number = term.rpartition(" ")
    if not number.isdecimal():
        return re.escape(term)
    before = f"{word}[ _-]?" if word else _START_OF_NUMBER
    return f"{before}0*{number.lstrip('0') or '0'}{_END_OF_NUMBER}"


def _folded(text: str) -> str:
    """Return text in one case and one Unicode form, without backticks and the signs of verdicts."""
    return re.sub("[`✖▲✔·]", "", unicodedata.normalize("NFKC", text).casefold())
