"""Which responses are listed, and in what order."""

from collections.abc import Callable

import numpy as np

from batchviz.checks import Severity
from batchviz.diagnosis import Result
from batchviz.model.caching import weak_cache
from batchviz.model.tokens.groups import Groups, flatness_of, groups_of
from batchviz.model.tokens.log_probs import gaps_of
from batchviz.model.tokens.stops import stops_of, truncated
from batchviz.model.tokens.summary import tool_counts
from batchviz.model.tokens.versions import lags_of
from batchviz.present.responses.faults import responses_in, worst_ranks
from batchviz.present.responses.text import drawn_lengths

BY_GROUP, ALL = "group", "all"


@weak_cache
def shown_groups(result: Result) -> Groups:
    """Return the batch's groups or, if it has none, one for each response."""
    responses = responses_in(result)
    return groups_of(responses) or Groups(np.arange(responses.count))


@weak_cache
def orders(result: Result) -> dict[str, np.ndarray]:
    """Return, by the name of each order that the batch allows, the responses' keys: least first."""
    responses = responses_in(result)
    keys = {BY_GROUP: shown_groups(result).of, "row": np.arange(responses.count)}
    ways = [
        ("lowest reward", "highest reward", responses.totals),
        ("lowest advantage", "highest advantage", responses.advantages),
        ("shortest", "longest", drawn_lengths(responses)),
        ("", "widest gap", gaps_of(responses)),
        ("", "oldest version", lags_of(responses)),
    ]
    for rising, falling, values in ways:
        if values is not None:
            keys |= {falling: -values, rising: values} if rising else {falling: -values}
    return keys


@weak_cache
def filters(result: Result) -> dict[str, np.ndarray]:
    """Return, by name, each kind of response that the batch has some of, as a mask."""
    responses = responses_in(result)
    is_cut = truncated(responses, stops_of(responses, result.settings.eos_id))
    flatness = flatness_of(responses)
    is_flat = flatness.is_flat[flatness.groups.of] if flatness else None
    kinds = {
        ALL: np.ones(responses.count, bool),
        "with a fault": worst_ranks(result) < Severity.NOTE.rank,
        "truncated": is_cut,
        "finished": None if is_cut is None else ~is_cut,
        "in flat groups": is_flat,
        "in mixed groups": None if is_flat is None else ~is_flat,
        "with tool replies": tool_counts(responses) > 0,
        "out of the loss": responses.trained_counts == 0,
    }
    return {name: mask for name, mask in kinds.items() if mask is not None and mask.any()}


def listed(
    result: Result, order: str, only: str, has_words: Callable[[], np.ndarray] | None = None
) -> np.ndarray:
    """Return the responses that pass a filter and a search, in order. Unknown names are ignored."""
    keys = orders(result).get(order, orders(result)[BY_GROUP])
    is_kept = filters(result).get(only, filters(result)[ALL])
    if has_words:
        is_kept = is_kept & has_words()
    ordered = np.argsort(keys, kind="stable")
    return ordered[is_kept[ordered]]
