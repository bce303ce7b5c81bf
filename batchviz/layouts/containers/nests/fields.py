"""What the keys of a nest's leaves say: which agent a leaf belongs to, and what it is called."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from batchviz.layouts.containers.items import Table
from batchviz.layouts.containers.nests.walking import Leaf
from batchviz.layouts.inference import hinted_role
from batchviz.layouts.leaves import Keys
from batchviz.model import Role, Tree
from batchviz.model.roles import MAIN_ROLES

_LEAVES_TRIED = 4


def by_owner(leaves: Sequence[Leaf]) -> dict[str, list[Leaf]]:
    """The leaves of each agent, env or episode that has a key of its own, without that key.

    Such keys may lie above the fields, as in `red/reward`, or below, as in `reward/red`. A leaf
    with none of them belongs to all. If there are no such keys, the one owner is `""`.
    """
    owners = next(_owner_keys(leaves), None)
    if owners is None:
        return {"": list(leaves)}
    found = {}
    for owner in owners:
        others = set(owners) - {owner}
        own = [_without(leaf, owner) for leaf in leaves if others.isdisjoint(leaf.keys)]
        for inner, part in by_owner(own).items():
            found[f"{owner}/{inner}".rstrip("/")] = part
    return found


def column_keys(leaves: Sequence[Leaf]) -> dict[Leaf, Keys]:
    """Each leaf's keys in a table, of which the first must be its name.

    Keys that all share are dropped. A key that only groups fields is joined to theirs, so that
    `outcome/reward` is one name, as `obs` is in `obs/position`.
    """
    shared = 0
    while len({leaf.keys[: shared + 1] for leaf in leaves}) == 1 and leaves[0].keys[shared + 1 :]:
        shared += 1
    paths = {leaf: leaf.keys[shared:] or ("0",) for leaf in leaves}
    groups: set[Keys] = set()
    if all(len(keys) > 1 for keys in paths.values()):  # A reward is never a nest of its own.
        groups = {keys[:1] for keys in paths.values() if not role_in(keys[:1])}
    groups |= _unnamed_groups(list(paths.values()))
    for keys in paths.values():
        named = next((depth for depth, key in enumerate(keys) if role_in((key,))), 0)
        if hinted_role(keys[named]) in (*MAIN_ROLES, Role.DONE, Role.TERMINATED, Role.VALUE):
            groups |= {keys[: depth + 1] for depth in range(named)}
    joined = {}
    for leaf, keys in paths.items():
        name = 1 + sum(keys[:depth] in groups for depth in range(1, len(keys)))
        joined[leaf] = ("/".join(keys[:name]), *keys[name:])
    # A key such as `obs/raw` beside an array `obs` is no part of that array.
    names = set(joined.values())
    return {
        leaf: ("/".join(keys),) if any(keys[:n] in names for n in range(len(keys))) else keys
        for leaf, keys in joined.items()
    }


def nested(columns: Mapping[Keys, Tree]) -> Table:
    """Columns by their keys as dicts in dicts."""
    table: dict[str, Any] = {}
    for keys, column in columns.items():
        inner = table
        for key in keys[:-1]:
            inner = inner.setdefault(key, {})
        inner[keys[-1]] = column
    return table


def role_in(keys: Keys) -> Role | None:
    """The role that the outermost telling key suggests."""
    roles = [role for role in map(hinted_role, keys) if role]
    # A `timestep` may be a whole record.
    return next((role for role in roles if role is not Role.STEP_NUMBER), None)


def _unnamed_groups(paths: Sequence[Keys]) -> set[Keys]:
    """The inner tuples that hold a step's outcome, as `(s, a, env.step(a))` has one.

    One that comes first, or that is built like another, is an observation.
    """
    parts: dict[Keys, list[Keys]] = {}
    for keys in paths:
        parts.setdefault(keys[:1], []).append(keys[1:])
    builds = list(parts.values())
    return {
        key
        for key, own in list(parts.items())[1:]
        if key[0].isdecimal() and len(own) >= len(MAIN_ROLES) and builds.count(own) == 1
    }


def _owner_keys(leaves: Sequence[Leaf]) -> Iterator[list[str]]:
    """Sets of sibling keys under each of which the same fields recur, the reward among them."""
    stepwise = [leaf for leaf in leaves if leaf.sizes]
    rewards = [leaf for leaf in stepwise if role_in(leaf.keys) is Role.REWARD]
    for keys in (leaf.keys for leaf in (rewards or stepwise)[:_LEAVES_TRIED]):
        for depth, own in enumerate(keys):
            siblings = {
                leaf.keys[depth]: None
                for leaf in rewards or stepwise
                if leaf.keys[:depth] == keys[:depth] and leaf.keys[depth + 1 :] == keys[depth + 1 :]
                if len(leaf.keys) > depth
            }
            if len(siblings) < 2 or own.isdecimal() or hinted_role(own) is Role.REWARD:
                continue
            fields = [
                {_without(leaf, key).keys for leaf in stepwise if key in leaf.keys}
                for key in siblings
            ]
            unowned = [leaf for leaf in stepwise if siblings.keys().isdisjoint(leaf.keys)]
            if rewards:
                is_repeated = all(len(each) > 1 for each in fields)
            else:  # Two dict observations repeat their keys too, but a reward and a flag do not.
                is_repeated = len(set.intersection(*fields)) >= len(MAIN_ROLES) and not unowned[1:]
            if is_repeated:
                yield list(siblings)


def _without(leaf: Leaf, key: str) -> Leaf:
    return replace(leaf, keys=tuple(each for each in leaf.keys if each != key))
