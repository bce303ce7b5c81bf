"""Reads a tree that no library claims in the usual way, and if that fails the laws, in others."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from batchviz.layouts.claims import discounts_beside
from batchviz.layouts.containers.lists import read_list, read_records
from batchviz.layouts.containers.mappings import read_mapping
from batchviz.layouts.containers.nests import readings_of
from batchviz.layouts.containers.spellings import plainly
from batchviz.layouts.containers.tables import read_named, read_unnamed
from batchviz.layouts.context import LayoutContext
from batchviz.layouts.inference import doubt_about, hinted_role, is_not_per_step
from batchviz.layouts.unread import unread_in_columns
from batchviz.model import DEFAULT_POLICY, Batch, Column, Role, SettingsError, Tree
from batchviz.model.roles import MAIN_ROLES
from batchviz.model.tree import attributes, members

# They keep every column in its stored shape, so that a finding can give the index to type.
_USUAL = (read_records, read_named, read_list, read_mapping, read_unnamed)
# With fewer, laws may hold by chance, and a second reading costs little.
_FEW_STEPS = 32
# Up to so many, a batch that lies under a key is compared with the whole tree at little cost.
_CHEAP_STEPS = 2000


class Merit(NamedTuple):
    """How well a reading fits its tree. The earlier fields count first.

    Attributes:
        is_confirmed: No batch is in doubt.
        main_roles: How many of them every batch has.
        reward_cells: How many stored values it takes for one step's reward each.
        placed_cells: How many stored numbers lie in columns that fit its steps.
        is_named: No action or reward is a mere part of a column that is something else.
        is_whole: Nothing is left unread.
        is_joined: No padded sequence is taken for a batch of its own.
    """

    is_confirmed: bool
    main_roles: int
    reward_cells: int
    placed_cells: int
    is_named: bool
    is_whole: bool
    is_joined: bool

    @property
    def steps_found(self) -> tuple[bool, int, int]:
        """The part of the merit that tells whether the steps themselves were found."""
        return self.is_confirmed, self.main_roles, self.reward_cells


class Reading(NamedTuple):
    """The batches that one way of reading a tree gives, and how well they fit it."""

    batches: list[Batch]
    merit: Merit


def read(tree: Tree, context: LayoutContext) -> list[Batch] | None:
    """The batches in any tree, with the discounts that it states beside them."""
    batches = _best_reading(plainly(tree), context)
    if stated := discounts_beside({**attributes(tree), **members(tree)}):
        claims = (replace(b.claims, settings={**stated, **b.claims.settings}) for b in batches)
        batches = [replace(batch, claims=own) for batch, own in zip(batches, claims, strict=True)]
    return batches or None


def _best_reading(tree: Tree, context: LayoutContext) -> list[Batch]:
    """The reading that fits best, with a doubt if even that one is not borne out."""
    others = [layout for layout in context.layouts if layout is not read]
    context = replace(context, layouts=(*others, *_USUAL))
    found = context.batches(tree) or []
    if found and not any(batch.is_inferred for batch in found):  # Libraries wrote them all.
        return found
    usual = _judged(found, context)
    if not _needs_another_reading(usual, context):
        return usual.batches
    # If it has no flaw, another can be better only by finding steps that it missed.
    is_complete = not _has_flaw(usual) and usual.merit.main_roles == len(MAIN_ROLES)
    min_steps = usual.merit.reward_cells + 1 if is_complete else 1
    best = usual
    with suppress(SettingsError):  # A guess need not fit what the user has said.
        for batches in readings_of(tree, context, min_steps):
            other = _judged(batches, context)
            if other.merit.main_roles >= best.merit.main_roles:
                best = _better_of(best, other)
                if other.merit.is_confirmed:  # Later guesses are less likely.
                    break
    return best.batches


def _needs_another_reading(usual: Reading, context: LayoutContext) -> bool:
    """Whether neither the user, a library, nor a flawless reading of the whole tree settles it."""
    is_given = context.time_axis is not None or context.assumed.keys() & {"container", "axes"}
    if is_given or not all(batch.is_inferred for batch in usual.batches):
        return False
    return _has_flaw(usual) or len(usual.batches) != 1 or not _is_whole_tree(usual.batches[0])


def _has_flaw(reading: Reading) -> bool:
    """Whether a reading shows by itself that another may be better."""
    merit = reading.merit
    is_sound = merit.is_confirmed and merit.is_named and merit.is_whole and merit.is_joined
    return not is_sound or any(_misfits(reading))


def _misfits(reading: Reading) -> list[Column]:
    return [c for batch in reading.batches for c in batch.columns.values() if c.mismatch]


def _better_of(first: Reading, second: Reading) -> Reading:
    """The second reading if it has more merit, and else the first.

    One that is in doubt itself must find more of the steps than a first that is in doubt too.
    """
    if second.merit.is_confirmed:
        is_better = second.merit > first.merit and not _hides_fault(second, first)
    else:
        is_better = (
            second.merit.steps_found > first.merit.steps_found and second.merit.main_roles > 1
        )
    return second if is_better else first


def _judged(batches: Sequence[Batch], context: LayoutContext) -> Reading:
    """The batches with any doubt about their reading, and its merit."""
    doubts = [doubt_about(batch, context.roles) if batch.is_inferred else "" for batch in batches]
    columns = [column for batch in batches for column in batch.columns.values()]
    rewards = [column for batch in batches for column in batch.columns_with(Role.REWARD)[:1]]
    merit = Merit(
        is_confirmed=bool(batches) and not any(doubts) and all(b.is_understood for b in batches),
        main_roles=min((len(MAIN_ROLES) - len(b.missing_roles) for b in batches), default=0),
        reward_cells=sum(column.row_count for column in rewards),
        is_whole=not any(batch.unread for batch in batches) and not any(unread_in_columns(columns)),
        is_joined=len(batches) < 2 or not any(map(_is_padded_sequence, batches)),
        is_named=all(map(_is_named, columns)),
        placed_cells=sum(column.size for column in columns if _fits_steps(column)),
    )
    pairs = zip(batches, doubts, strict=True)
    return Reading([batch.decided({}, doubt) if doubt else batch for batch, doubt in pairs], merit)


def _fits_steps(column: Column) -> bool:
    """Whether a column is per step, and not merely as long as the steps by chance."""
    return bool(column.map) and not column.mismatch and not is_not_per_step(column.keys[0])


def _is_whole_tree(batch: Batch) -> bool:
    """Whether a batch is the whole tree, with no column left that could be a main role's."""
    unknown = [column for column in batch.columns.values() if not column.role]
    is_guessed = Role.OBSERVATION in batch.schema.decisions
    is_part = batch.policy != DEFAULT_POLICY
    if batch.missing_roles and (unknown or is_guessed or is_part):
        return False
    if (is_guessed and batch.steps < _FEW_STEPS) or (is_part and batch.steps < _CHEAP_STEPS):
        return False
    rewards = [c for c in batch.columns.values() if hinted_role(c.keys[0]) is Role.REWARD]
    return len(rewards) < 2


def _is_padded_sequence(batch: Batch) -> bool:
    """Whether a batch is an item of a list whose flat rows end in a mask's or in blank padding."""
    is_flat = len(batch.schema.axes) == 1 and not batch.sequences
    rows = max((column.row_count for column in batch.columns_with(Role.REWARD)), default=0)
    return is_flat and batch.schema.value("container") == "batches" and batch.steps < rows


def _is_named(column: Column) -> bool:
    is_part = column.role in (Role.ACTION, Role.REWARD) and len(column.keys) > 1
    return not is_part or hinted_role(column.keys[0]) is column.role


def _hides_fault(reading: Reading, usual: Reading) -> bool:
    """Whether a reading fits better than the usual one only by leaving a misfit or a batch out."""
    if reading.merit.placed_cells < usual.merit.placed_cells and not reading.merit.is_whole:
        return True
    if reading.merit.steps_found != usual.merit.steps_found:
        return False
    placed = {c.path for batch in reading.batches for c in batch.columns.values() if c.map}
    return any(column.path not in placed for column in _misfits(usual))
