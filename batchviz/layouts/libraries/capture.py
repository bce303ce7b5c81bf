"""Our own capture files: any other layout, with the trainer's settings and what happened."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from typing import Any

from batchviz.layouts.context import LayoutContext
from batchviz.layouts.frames import Episode, episodic
from batchviz.layouts.inference import completed
from batchviz.layouts.names import named_role
from batchviz.layouts.spaces import with_spaces, wrong_keys
from batchviz.model import Batch, SettingsError, Trait, Tree
from batchviz.model.assumptions import split_assumptions
from batchviz.model.tree import members
from batchviz.probe.labels import Part

_ENVELOPE = ("id", "run", "writer", "sequence", "time", "dropped", "part", "event")
_PARTS = {
    Part.MINIBATCH: ("minibatch", Trait.PARTIAL),
    Part.UNFINISHED: ("unfinished rollout", Trait.PARTIAL),
    Part.TRANSITIONS: ("list of transitions", Trait.PARTIAL | Trait.REPLAY),
    Part.STEPS: ("steps up to the bad one", Trait.RAW),
}


def read(tree: Tree, context: LayoutContext) -> list[Batch] | None:
    """The captured batches. The user's choices beat the recorded ones."""
    capture = members(tree)
    if "batchviz_capture" not in capture:
        return None
    settings = members(capture.get("settings"))
    context = _with_recorded_choices(context, settings)
    facts = {key: capture[key] for key in _ENVELOPE if key in capture}
    facts |= members(capture.get("context"))
    if capture.get("part") != Part.STEPS:
        batches = context.batches(capture.get("batch")) or []
        batches = [_as_recorded(batch, settings, facts) for batch in batches]
    else:
        batches = [
            _with_wrong_keys(_as_recorded(_steps(str(agent), each, context), settings, facts), each)
            for agent, each in members(capture.get("batch")).items()
        ]
    return [completed(batch, context) for batch in batches]


def _with_recorded_choices(context: LayoutContext, settings: Mapping[str, Tree]) -> LayoutContext:
    """The context, with the recorded roles, time axis and assumptions under the user's.

    A recorded setting that makes no sense is left out, and `Settings.objections` says so.
    """
    with suppress(SettingsError):
        recorded = members(settings.get("roles"))
        roles = {named_role(str(role)): str(path) for role, path in recorded.items()}
        context = replace(context, roles={**roles, **context.roles})
    with suppress(TypeError, ValueError):
        assumed = split_assumptions(members(settings.get("assume")))[0]
        context = replace(context, assumed={**assumed, **context.assumed})
    time_axis = settings.get("time_axis")
    if context.time_axis is None and isinstance(time_axis, Real) and time_axis in (0, 1):
        context = replace(context, time_axis=int(float(time_axis)))
    return context


def _steps(agent: str, episodes: list[Tree], context: LayoutContext) -> Batch:
    """What an environment returned to one agent."""
    tables = [
        {"obs" if key == "observations" else key: tree for key, tree in members(episode).items()}
        for episode in episodes
    ]
    batch = episodic([Episode.of_table(table) for table in tables], context)
    return replace(batch, policy=agent, layout="environment")


def _with_wrong_keys(batch: Batch, episodes: list[Tree]) -> Batch:
    """The batch, with how its last observation departs from the declared keys in its context.

    The columns cannot show a key that every step lacks, so `structure-outlier` reads it there.
    """
    observations = members(episodes[-1]).get("observations") if episodes else None
    if not isinstance(observations, list) or not observations:
        return batch
    space = batch.claims.settings.get("observation_space")
    phrases = tuple(wrong_keys(observations[-1], space, "obs"))
    if not phrases:
        return batch
    return replace(batch, context={**batch.context, "wrong_keys": phrases})


def _as_recorded(batch: Batch, settings: Mapping[str, Tree], facts: dict[str, Any]) -> Batch:
    """The batch with the recorded settings and spaces, and the capture's `facts` as its context."""
    own = {str(key): tree for key, tree in members(settings.get("policies")).items()}
    settings = {**batch.claims.settings, **settings, **members(own.get(batch.policy))}
    if not any(column.space for column in batch.columns.values()):
        batch = with_spaces(batch, settings.get("observation_space"), settings.get("action_space"))
    label, traits = _PARTS.get(str(facts.get("part")), ("", Trait.NONE))
    return replace(
        batch,
        layout=f"{batch.layout} ({label})" if label else batch.layout,
        claims=replace(batch.claims, settings=settings),
        traits=batch.traits | traits,
        context={**batch.context, **facts},
    )
