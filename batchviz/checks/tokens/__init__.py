"""Checks on batches from language models: those of their own, and their variants of the others.

A fault that any batch can have keeps one code. `with_variants` gives such a check the function that
looks for it among responses, and keeps the checks on episodes and observations away from them.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import wraps
from typing import NamedTuple

from batchviz.checks.base import Check, CheckContext, Finding, NotApplicable
from batchviz.checks.needs import OF_STEPS
from batchviz.checks.tokens.columns import (
    column_length,
    ids_disagree,
    misaligned_column,
    non_finite,
    position_ids,
)
from batchviz.checks.tokens.groups import (
    duplicate_responses,
    flat_groups,
    gae,
    group_advantage,
    singleton_groups,
    stale_policy,
)
from batchviz.checks.tokens.log_probs import above_zero, log_prob_gap, retokenized
from batchviz.checks.tokens.masks import (
    empty_response,
    eos_masked,
    mask_on_padding,
    reward_off_mask,
    tool_in_loss,
    trained_past_eos,
    truncated_responses,
)

Run = Callable[[CheckContext], Iterable[Finding]]

CHECKS = (
    ids_disagree.CHECK,
    position_ids.CHECK,
    trained_past_eos.CHECK,
    eos_masked.CHECK,
    tool_in_loss.CHECK,
    reward_off_mask.CHECK,
    truncated_responses.CHECK,
    log_prob_gap.CHECK,
    retokenized.CHECK,
    stale_policy.CHECK,
    singleton_groups.CHECK,
    group_advantage.CHECK,
    duplicate_responses.CHECK,
    flat_groups.CHECK,
)


class Variant(NamedTuple):
    """How a check treats responses, with the sentences to add to its `fires`."""

    run: Run
    fires: str


VARIANTS = {
    "column-length": Variant(column_length.run, column_length.FIRES),
    "empty-sequence": Variant(empty_response.run, empty_response.FIRES),
    "mask-mismatch": Variant(mask_on_padding.run, ""),
    "non-finite": Variant(non_finite.run, non_finite.FIRES),
    "misaligned-column": Variant(misaligned_column.run, misaligned_column.FIRES),
    "log-prob-mismatch": Variant(above_zero.run, above_zero.FIRES),
    "advantage-mismatch": Variant(gae.run, gae.FIRES),
    "padding-leak": Variant(gae.run_padding_leak, ""),
}
# These hold of responses as they are written.
_FOR_ANY_BATCH = ("empty-batch", "shape-drift")


def with_variants(checks: Iterable[Check]) -> tuple[Check, ...]:
    """The checks, each with its variant for responses, or passing them by if it has none."""
    return tuple(
        check if check.code in _FOR_ANY_BATCH else _with_variant(check) for check in checks
    )


def _with_variant(check: Check) -> Check:
    variant = VARIANTS.get(check.code)

    @wraps(check.run)
    def run(context: CheckContext) -> Iterable[Finding]:
        if context.batch.responses is None:
            return check.run(context)
        if variant is None:
            raise NotApplicable(OF_STEPS)
        return variant.run(context)

    return replace(
        check, run=run, fires=f"{check.fires} {variant.fires if variant else ''}".strip()
    )
