"""rsl_rl's `RolloutStorage`: (time, envs, size) tensors. It follows rsl_rl 2.3 to 6.1."""

from dataclasses import replace

import numpy as np

from batchviz.layouts.context import LayoutContext
from batchviz.layouts.frames import grid
from batchviz.layouts.libraries.conventions import FLAGS_ON_LAST_STEP, IN_TIME
from batchviz.model import Batch, Claims, Role, Trait, Tree
from batchviz.model.tree import attributes

_SIZES = ("num_transitions_per_env", "num_envs", "step")
_ROLES: dict[str, Role | None] = {"distribution_params": None}
# Written only once the rollout is whole.
_WRITTEN_LAST = ("returns", "advantages")


def read(tree: Tree, context: LayoutContext) -> list[Batch] | None:
    """The rollout. `clear` only sets `step` to 0, so a storage at step 0 holds the last one."""
    fields = attributes(tree)
    if not {*_SIZES, "observations", "dones"} <= fields.keys():
        return None
    steps, envs, cursor = (int(fields[name]) for name in _SIZES)
    is_whole = cursor in (0, steps)
    table, roles, is_recurrent = {}, dict(_ROLES), False
    for name, value in fields.items():
        if name.startswith("saved_hidden_state") and isinstance(value, list):
            # Each state is (time, layers, envs, units).
            table[name] = tuple(np.moveaxis(s, 2, 1) for s in value if isinstance(s, np.ndarray))
            roles[name], is_recurrent = Role.STATE_IN, True
        elif _is_column(name, value) and (is_whole or name not in _WRITTEN_LAST):
            table[name] = value
    claims = Claims(usual_rule="rsl_rl.recurrent" if is_recurrent else "rsl_rl.minibatches")
    used = [(0, steps if is_whole else cursor)]
    batch = grid(context.columns(table, roles), claims, 0, used, (steps, envs))
    traits = batch.traits if is_whole else batch.traits | Trait.PARTIAL
    batch = replace(batch, layout="rsl_rl storage", traits=traits)
    return [batch.decided(IN_TIME | FLAGS_ON_LAST_STEP)]


def _is_column(name: str, value: Tree) -> bool:
    """Whether an attribute holds data for each step, and is no setting of the storage."""
    is_setting = value is None or isinstance(value, int | str) or name.endswith("_shape")
    return not is_setting and name != "device"
