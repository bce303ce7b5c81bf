"""What several of RLlib's rules share: their usual misreadings, and a line of their scripts."""

from batchviz.slicing.recordings import ANY_PATCH
from batchviz.slicing.rule import Mismatch, Plan

RLLIB = "RLlib"
# Ray 2.38 renamed PPO's `sgd_minibatch_size` to `minibatch_size`.
SGD_MINIBATCH_SIZE = (2, 37, ANY_PATCH), "sgd_minibatch_size"


def unit_mismatch(plan: Plan, by_sequence: bool = False) -> Mismatch | None:
    """Return the mismatch of a rule that counts steps where rows are sequences, or the reverse."""
    geometry = plan.geometry
    if not geometry.sequences:
        return None
    if geometry.layout == "BT" and not by_sequence:
        return counts_steps(plan, "Slice by sequence, as `rllib.cyclic` does in a Learner.")
    if geometry.layout == "flat" and by_sequence and geometry.extent != geometry.sequences:
        return Mismatch(
            "Slicing by sequence takes one row for each sequence, but here a row is one step.",
            "A Learner needs columns shaped (sequences, steps); for an old-stack batch, the rule "
            "is `rllib.loaded_batch`.",
        )
    return None


def counts_steps(plan: Plan, fix: str) -> Mismatch:
    """Return the mismatch of a rule that counts steps in a batch shaped (sequences, steps)."""
    return Mismatch(
        f"The rule counts {plan.geometry.count:,} steps, but the columns have "
        f"{plan.geometry.sequences:,} rows, each a whole sequence.",
        fix,
    )


def padding_mismatch(plan: Plan) -> Mismatch | None:
    """Return the mismatch of a rule that adds up `seq_lens` to find rows, padded or not."""
    geometry = plan.geometry
    if geometry.sequences and geometry.layout == "flat" and geometry.zero_padded:
        return Mismatch(
            "This rule counts rows as if there were no padding.", "Slice before you pad."
        )
    return unit_mismatch(plan)


def enable_by_sequence(by_sequence: bool) -> str:
    """Return the line of a script that makes `batch` slice by sequence, if it should."""
    return "batch.enable_slicing_by_batch_id()\n" if by_sequence else ""
