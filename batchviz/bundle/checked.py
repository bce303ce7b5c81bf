"""The results of all of a source's batches as compact bytes, and back.

Most checks find nothing in most batches, so each distinct result is stored once, and a table of
indices says which batch has which.
"""

from collections.abc import Hashable, Mapping, Sequence

import msgspec
import numpy as np
from msgspec import Struct

from batchviz.bundle.results import restore_check, restore_result, store_check, store_result
from batchviz.bundle.schema import StoredCheck, StoredResult, Values, to_tree
from batchviz.checks import CHECKS, CheckResult
from batchviz.formats.limits import Budget
from batchviz.formats.report import compress, decompress
from batchviz.model import Tree

Results = Mapping[str, CheckResult]

# Each batch of a stream has much the same results without findings, a few for each check.
_MOST_KEPT_TREES = 1000
_trees_without_findings: dict[Hashable, Tree] = {}


class _StoredResults(Struct, array_like=True):
    """The results of many batches.

    Attributes:
        distinct: Each result, with its check's code.
        indices: For one batch after another, the places of its results in `distinct`.
        counts: How many results each batch has.
        explained: The checks that a reader may lack and must still show: those that a report
            brought, and those that found something or broke.
    """

    distinct: list[tuple[str, StoredResult]]
    indices: Values
    counts: Values
    explained: dict[str, StoredCheck]


def pack_results(batches: Sequence[Results]) -> bytes:
    """Each batch's results, with every text and value, as bytes."""
    places: dict[Hashable, int] = {}
    distinct: list[CheckResult] = []
    indices = []
    for results in batches:
        for result in results.values():
            indices.append(places.setdefault(_identity(result), len(distinct)))
            if indices[-1] == len(distinct):
                distinct.append(result)
    explained = {
        result.check.code: store_check(result.check)
        for result in distinct
        if result.findings or result.failure or result.check.code not in CHECKS
    }
    stored = [_tree_of(result) for result in distinct]
    counts = [len(results) for results in batches]
    return compress([stored, np.array(indices, int), np.array(counts, int), to_tree(explained)])


def unpack_results(data: bytes) -> list[Results]:
    """What `pack_results` was given, less those of absent plug-ins' checks that found nothing."""
    stored = msgspec.convert(decompress(data, Budget()), _StoredResults)
    checks = CHECKS | {code: restore_check(code, each) for code, each in stored.explained.items()}
    distinct = {
        index: (code, restore_result(result, checks[code]))
        for index, (code, result) in enumerate(stored.distinct)
        if code in checks
    }
    by_batch = np.split(stored.indices, np.cumsum(stored.counts)[:-1])
    return [dict(distinct[i] for i in indices.tolist() if i in distinct) for indices in by_batch]


def _tree_of(result: CheckResult) -> Tree:
    """Returns a result with its check's code, as plain containers."""
    if result.findings:
        return [result.check.code, to_tree(store_result(result))]
    if len(_trees_without_findings) > _MOST_KEPT_TREES:
        _trees_without_findings.clear()
    if (identity := _identity(result)) not in _trees_without_findings:
        _trees_without_findings[identity] = [result.check.code, to_tree(store_result(result))]
    return _trees_without_findings[identity]


def _identity(result: CheckResult) -> Hashable:
    """A value that is equal for results that say the same. Findings equal only themselves."""
    return tuple((vars(result) | {"check": result.check.code}).values())
