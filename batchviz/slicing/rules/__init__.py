"""The slicing rules: a module or a folder for each library, listed in the order of the menu."""

from batchviz.slicing.rules import (
    bounds,
    fixed,
    rsl_rl,
    sb3,
    shuffled,
    skrl,
    tianshou,
    torchrl,
    trl,
    whole_sequences,
)
from batchviz.slicing.rules.rllib import (
    burn_in,
    cyclic,
    getitem,
    legacy_timeslices,
    loaded_batch,
    sgd_minibatches,
    shard,
    timeslices,
)
from batchviz.slicing.rules.verl import training as verl

BUILT_IN = (
    shuffled.RULE,
    fixed.RULE,
    whole_sequences.RULE,
    bounds.RULE,
    sb3.ROLLOUT,
    sb3.RECURRENT,
    rsl_rl.MINIBATCHES,
    rsl_rl.RECURRENT,
    skrl.SHUFFLED,
    skrl.MINIBATCHES,
    tianshou.RULE,
    torchrl.RULE,
    verl.DYNAMIC,
    verl.STATIC,
    verl.CHUNK,
    trl.RULE,
    cyclic.RULE,
    loaded_batch.RULE,
    sgd_minibatches.RULE,
    shard.RULE,
    timeslices.RULE,
    burn_in.RULE,
    getitem.RULE,
    legacy_timeslices.RULE,
)

# The rules that `--bounds` and `--num-shards` stand for when no rule is named.
BOUNDS_RULE = bounds.RULE
SHARDS_RULE = shard.RULE
# The rules of a trainer that is not known: one that shuffles, and one that may not.
SHUFFLED_RULE = shuffled.RULE
FIXED_RULE = fixed.RULE
# The rule that is offered in place of one that cuts sequences badly.
SAFE_RULE = whole_sequences.RULE
# The rule that a language model's batch most often meets.
TOKEN_RULE = verl.DYNAMIC
