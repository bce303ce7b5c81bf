"""Which tokens of which responses the findings point at."""

from typing import NamedTuple

import numpy as np

from batchviz.checks import Finding, Severity
from batchviz.diagnosis import Result
from batchviz.model.caching import weak_cache
from batchviz.model.tokens.responses import Responses


class Fault(NamedTuple):
    """A finding in one response. `tokens` is empty if it is about the response as a whole."""

    finding: Finding
    tokens: range


def responses_in(result: Result) -> Responses:
    """Return the responses of a result that is known to have them."""
    assert result.batch.responses is not None
    return result.batch.responses


def places_of(result: Result, finding: Finding) -> tuple[np.ndarray, np.ndarray]:
    """Return a finding's responses, and (responses, 2) the range of its tokens in each."""
    responses, where = responses_in(result), finding.where
    if finding.unit == "step":  # A plug-in's check may know nothing of responses.
        rows = result.batch.rows.rows(where[where < result.batch.steps])
        owners, tokens = responses.spans.locate(np.sort(rows))
        where, firsts, counts = np.unique(owners, return_index=True, return_counts=True)
        return where, np.stack([tokens[firsts], tokens[firsts + counts - 1] + 1], axis=1)
    is_there = (where < responses.count) & (finding.unit != "slice")
    tokens = np.zeros((len(where), 2), int) if finding.tokens is None else finding.tokens
    return where[is_there], tokens[is_there]


def first_place(result: Result, finding: Finding) -> tuple[int, int | None] | None:
    """Return the response that a finding names first, with its token if it names one."""
    where, tokens = places_of(result, finding)
    if not len(where):
        return None
    first, stop = tokens[0].tolist()
    return int(where[0]), first if first < stop else None


def opening_place(result: Result) -> tuple[int, int | None] | None:
    """Return the place of the first error or warning that has one."""
    places = (first_place(result, f) for f in result.findings if f.severity.is_fault)
    return next(filter(None, places), None)


def faults_in(result: Result, response: int) -> list[Fault]:
    """Return the errors and warnings in one response, the worst first."""
    faults = []
    for finding, where, tokens in _placed(result):
        for index in np.flatnonzero(where == response)[:1]:
            faults.append(Fault(finding, range(*tokens[index].tolist())))
    return faults


def extent_of(responses: Responses, response: int, faults: list[Fault]) -> int:
    """Return how many of a response's tokens to show: with any padding that is at fault."""
    ends = [responses.lengths[response], responses.last_trained[response] + 1]
    ends += [fault.tokens.stop for fault in faults]
    return int(min(max(ends), responses.widths[response]))


@weak_cache
def worst_ranks(result: Result) -> np.ndarray:
    """Return (responses,) the rank of each one's worst fault, or that of a note if it has none."""
    ranks = np.full(responses_in(result).count, Severity.NOTE.rank)
    for finding, where, _ in _placed(result):
        ranks[where] = np.minimum(ranks[where], finding.severity.rank)
    return ranks


@weak_cache
def _placed(result: Result) -> list[tuple[Finding, np.ndarray, np.ndarray]]:
    return [(f, *places_of(result, f)) for f in result.findings if f.severity.is_fault]
