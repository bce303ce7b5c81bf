"""RLlib's `batch[start:stop]`, on which most of its other rules are built.

Mirrors `SampleBatch._slice` and `_batch_slice` in `policy/sample_batch.py` of Ray 2.61.0.
"""

from batchviz.slicing.cuts import Cuts
from batchviz.slicing.geometry import Geometry, Ints, SlicingError
from batchviz.slicing.literals import literal
from batchviz.slicing.parameters import SIZE, Ranges, Switch
from batchviz.slicing.recordings import Recording
from batchviz.slicing.rule import Mismatch, Plan, Rule, Script
from batchviz.slicing.rules.rllib.common import RLLIB, enable_by_sequence, unit_mismatch
from batchviz.slicing.windows import back_to_back, getitem


def cut(geometry: Geometry, size: int | None, windows: Ints | None, by_sequence: bool) -> Cuts:
    """Return the given windows, or else back-to-back windows of one size."""
    if windows is not None:
        start, stop = windows.T
    elif size is not None:
        start, stop = back_to_back(_units(geometry, by_sequence), size)
    else:
        raise SlicingError("`rllib.getitem` needs `size` or `windows`.")
    return Cuts(geometry, getitem(geometry, start, stop, by_sequence))


def _units(geometry: Geometry, by_sequence: bool) -> int:
    """Return how many sequences, or steps, back-to-back windows must cover."""
    return geometry.sequences if by_sequence and geometry.sequences else geometry.count


def explain(plan: Plan) -> Mismatch | None:
    return unit_mismatch(plan, plan.arguments["by_sequence"])


def call(plan: Plan) -> str:
    windows, by_sequence = plan.arguments["windows"], plan.arguments["by_sequence"]
    if windows is None:
        units = _units(plan.geometry, by_sequence)
        pairs = f"((a, a + {plan.size}) for a in range(0, {units}, {plan.size}))"
    else:
        pairs = literal(windows)
    slicing = f"slices = (batch[start:stop] for start, stop in {pairs})\n"
    return enable_by_sequence(by_sequence) + slicing


RULE = Rule(
    "rllib.getitem",
    "RLlib batch[a:b]",
    cut,
    parameters=(SIZE, Ranges("windows", source="bounds"), Switch("by_sequence", False)),
    size_optional=True,
    library=RLLIB,
    explain=explain,
    recordings=(Recording(since=(1, 7)),),
    script=Script(call),
)
