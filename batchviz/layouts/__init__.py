"""From an inert tree to batches. A layout is one module in `libraries/` and one line here."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from batchviz.layouts import containers
from batchviz.layouts.context import Layout, LayoutContext, with_unread
from batchviz.layouts.inference import completed
from batchviz.layouts.leaves import children
from batchviz.layouts.libraries import (
    capture,
    d3rlpy,
    imitation,
    lerobot,
    minari,
    rllib,
    rllib_episodes,
    robomimic,
    rsl_rl,
    sb3,
    skrl,
    tianshou,
    tokens,
    torchrl,
    torchrl_buffer,
)
from batchviz.layouts.names import named_role
from batchviz.layouts.unread import unread_beside, unread_in_columns
from batchviz.model import Batch, BatchvizError, Role, Tree, UnreadableError
from batchviz.model.tree import class_name, is_unread
from batchviz.model.words import code, printable

__all__ = ["LAYOUTS", "OWN_LAYOUTS", "batches_in", "named_role"]

# The first that knows a tree reads it, so the most particular come first.
LAYOUTS: tuple[Layout, ...] = (
    capture.read,
    rllib.read,
    rllib_episodes.read,
    sb3.read,
    torchrl.read,
    torchrl_buffer.read,
    rsl_rl.read,
    skrl.read,
    tianshou.read,
    minari.read,
    robomimic.read,
    imitation.read,
    d3rlpy.read,
    lerobot.read,
    tokens.read,
    containers.read,
)
OWN_LAYOUTS: dict[str, Layout] = {}
"""The users' own, by name. They are tried before ours."""


def batches_in(
    tree: Tree,
    roles: Mapping[Role, str] | None = None,
    time_axis: int | None = None,
    assumed: Mapping[str, Any] | None = None,
) -> list[Batch]:
    """The batches that a tree holds, one for each policy of each.

    Args:
        roles: The user's column for a role, in place of the guess, in each batch that has it.
        time_axis: The user's choice between two leading axes.
        assumed: The user's other decisions, by their keys in the Schema.

    Raises:
        UnreadableError: The tree holds no batch.
    """
    layouts = (*OWN_LAYOUTS.values(), *LAYOUTS)
    context = LayoutContext(layouts, roles or {}, time_axis, assumed or {})
    try:
        with np.errstate(all="ignore"):  # The laws are tried on NaN and infinity too.
            found = context.batches(tree) or ()
            # A capture has completed its batches, under the settings that it recorded.
            batches = [batch if batch.context else completed(batch, context) for batch in found]
    except BatchvizError:
        raise
    except Exception as error:  # A file can put anything where a library keeps a number.
        cause = printable(f"{type(error).__name__}: {error}")[:200]
        raise UnreadableError(
            f"It looks like a batch, but is not built like one ({cause})."
        ) from error
    if not batches:
        if is_unread(tree):
            raise UnreadableError(f"It is {printable(tree.name)}.")
        if phrases := list(unread_beside(children(tree) or {"it": tree})):
            raise UnreadableError(f"It holds no batch that can be read: {'; '.join(phrases[:3])}.")
        kind = code(class_name(tree) or type(tree).__name__)
        raise UnreadableError(
            f"It holds a {kind} with no arrays or step records in it; save a dict of columns."
        )
    return [with_unread(batch, unread_in_columns(batch.columns.values())) for batch in batches]
