"""The slicing rules: one module each, registered here in the order of the menu."""

from batchviz.slicing.rule import Rule
from batchviz.slicing.rules import (
    bounds,
    burn_in,
    cyclic,
    fixed,
    getitem,
    legacy_timeslices,
    loaded_batch,
    sgd_minibatches,
    shard,
    timeslices,
    whole_sequences,
)

RULES: dict[str, Rule] = {
    module.RULE.name: module.RULE
    for module in (
        cyclic,
        loaded_batch,
        sgd_minibatches,
        shard,
        timeslices,
        burn_in,
        getitem,
        legacy_timeslices,
        fixed,
        bounds,
        whole_sequences,
    )
}
