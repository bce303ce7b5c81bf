"""Words for where something is, shared by the checks."""

from collections.abc import Sequence

import numpy as np

from batchviz.model import Batch, Column, Role
from batchviz.model.words import code, listed


def names(columns: Sequence[Column], batch: Batch) -> list[str]:
    """The columns by name; a nest whose leaves are all among them, by its own."""
    chosen = {column.path for column in columns}
    partial = {c.keys[0] for c in batch.columns.values() if c.path not in chosen}
    return list(dict.fromkeys(c.path if c.keys[0] in partial else c.keys[0] for c in columns))


def subject_of(columns: Sequence[Column], batch: Batch, singular: str, plural: str) -> str:
    """ "`obs` is", or "`obs` and `actions` are"."""
    named = names(columns, batch)
    return f"{listed(map(code, named))} {singular if len(named) == 1 else plural}"


def whereabouts(batch: Batch, column: Column, row: int) -> str:
    """A sentence on the agent, episode and step number of a row, where the batch has them."""
    step = int(column.steps(np.array([row]))[0])
    is_final = column.map is not None and column.map.steps(np.array([row]))[0] < 0
    inside = min(step - is_final, batch.steps - 1)
    if inside < 0:
        return "It came from a reset."
    episodes, facts = batch.episodes, []
    for role, noun in (
        (Role.AGENT_ID, "agent"),
        (Role.ENV_ID, "env"),
        (Role.EPISODE_ID, "episode"),
    ):
        if (label := episodes.label(role, inside)) is not None:
            facts.append(f"{noun} {code(label)}")
    if episodes.numbers is not None and (number := episodes.numbers[inside] + is_final) != step:
        facts.append(f"t = {number:,}")
    if is_final:
        return f"It is the last observation of {', '.join(facts) or 'its episode'}."
    return f"It belongs to {', '.join(facts)}." if facts else ""


def sentences(*parts: str) -> str:
    """The parts that are not empty, joined."""
    return " ".join(filter(None, parts))
