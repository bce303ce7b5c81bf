"""A standalone script that rebuilds a batch's structure and hands it to the user's own RLlib."""

import base64
import pprint
import textwrap
import zlib
from typing import Any

import numpy as np

from batchviz.slicing import Geometry, Plan, audit
from batchviz.slicing.geometry import Ints

# Longer lists of numbers are written as runs, or else compressed.
MAX_LITERAL = 400

_BY_SEQUENCE = "batch.enable_slicing_by_batch_id()\n"

# Each turns `batch` into `slices`. The fields are the rule's parameters, as Python source.
_CALLS = {
    "rllib.getitem": """\
slices = (batch[start:stop] for start, stop in {windows})
""",
    "rllib.timeslices": """\
slices = batch.timeslices(size={size}, num_slices={num_slices})
""",
    "rllib.legacy_timeslices": """\
slices = batch.timeslices({size})
""",
    "rllib.cyclic": """\
from ray.rllib.utils.minibatch_utils import MiniBatchCyclicIterator

iterator = MiniBatchCyclicIterator(
    batch.as_multi_agent(),
    minibatch_size={size},
    num_epochs={num_epochs},
    shuffle_batch_per_epoch=False,
)
slices = (minibatch["default_policy"] for minibatch in iterator)
""",
    "rllib.shard": """\
from ray.rllib.utils.minibatch_utils import ShardBatchIterator

iterator = ShardBatchIterator(batch.as_multi_agent(), {num_shards})
slices = (shard["default_policy"] for shard in iterator)
""",
    "rllib.sgd_minibatches": """\
from ray.rllib.utils.sgd import minibatches

batch["state_out_0"] = np.zeros(0)  # Without a state, RLlib shuffles the rows.
slices = minibatches(batch, {size}, shuffle=False)
""",
    "rllib.loaded_batch": """\
from ray.rllib.policy.rnn_sequencing import pad_batch_to_sequences_of_same_size
from ray.rllib.policy.view_requirement import ViewRequirement

if "state_in_0" in batch and "seq_lens" not in batch:  # RLlib finds the sequences by these.
    for name in ("eps_id", "agent_index", "unroll_id"):
        batch[name] = np.zeros(len(batch), int)
# The two steps of `load_batch_into_buffer` and `learn_on_loaded_batch`, without a model.
pad_batch_to_sequences_of_same_size(
    batch, {model_max_seq_len}, view_requirements=dict(state_in_0=ViewRequirement())
)
size = {size}
starts = range(0, len(batch) // size * size, size)
slices = [batch] if size >= len(batch) else (batch[start : start + size] for start in starts)
""",
    "rllib.burn_in": """\
from ray.rllib.policy.rnn_sequencing import timeslice_along_seq_lens_with_overlap

episode_lens = {episode_lens}
ends = np.cumsum(batch.get("seq_lens", []))
batch["eps_id"] = np.repeat(np.arange(len(episode_lens)), episode_lens)
if "state_in_0" in batch:
    batch["state_out_0"] = np.arange(1, {first_rows} + 1)
slices = timeslice_along_seq_lens_with_overlap(
    batch,
    zero_pad_max_seq_len={pad_to},
    pre_overlap={overlap},
    zero_init_states={zero_init_states},
)
""",
}

_HEAD = """\
# Written by batchviz: a batch with the same lengths as yours, and none of its values.
# Predicted for Ray {version}: {prediction}.
{imports}import numpy as np
import tree
from ray.rllib.policy.sample_batch import SampleBatch

seq_lens = {seq_lens}
rows = {rows}


def column(length):
    \"\"\"Each row holds the number of its step, from 1. Padding holds 0.\"\"\"
{padded}    return np.arange(1, length + 1)


data = {{name: tree.map_structure(column, lengths) for name, lengths in rows.items()}}
"""

_PADDED = """\
    width = {widths}.get(length)
    if width:
        real = np.arange(width) < np.resize(seq_lens, {sequences})[:, None]
        return np.where(real, real.cumsum().reshape(real.shape), 0){flatten}
"""

_WATCHDOG = """\
import signal


def give_up(*_):
    raise TimeoutError("RLlib is still slicing after 3 seconds")


# The loop keeps allocating memory, so stop it and show where it is stuck.
signal.signal(signal.SIGALRM, give_up)
signal.alarm(3)
"""

_TAIL = """\

empty, misaligned, single, seen = [], [], [], [np.zeros(0, int)]
for index, part in enumerate(slices):
    columns = tree.flatten([part.get(name, np.zeros(0, int)) for name in rows])
    if index < 100:
        print("slice", index, "has len()", len(part), "and rows", [len(c) for c in columns])
    steps = columns[0][columns[0] > 0]
    seen.append(steps)
    if not all(len(c) for c in columns + [part.get("state_in_0", [0])]):
        empty.append(index)
    elif {disagree}any(not np.array_equal(c, columns[0]) for c in columns):
        misaligned.append(index)
    elif len(part) == 1:
        single.append(index)

print(len(empty), "slices are empty and", len(misaligned), "are misaligned")
assert not empty, "empty slices: %s" % empty[:20]
assert not misaligned, "misaligned slices: %s" % misaligned[:20]
"""

_LOSSES = """\
uses = np.bincount(np.concatenate(seen), minlength={steps} + 1)[1:]
dropped, repeated = (uses == 0).sum(), (uses > {epochs}).sum()
assert not (dropped or repeated or single), (
    "%d steps dropped, %d repeated, %d slices of one row" % (dropped, repeated, len(single))
)
"""

_PREDICTIONS = {
    "clean": "every slice is sound",
    "lossy": "steps are dropped, repeated or left alone in a slice",
    "empty": "some slices have no rows",
    "misaligned": "some slices are misaligned",
    "raising": "RLlib raises {error}",
    "endless": "RLlib never returns",
}


def reproduction_script(plan: Plan) -> str | None:
    """Return a script that fails on real RLlib as the plan predicts; None for other rules.

    The script holds lengths and column names only, and needs nothing but RLlib to run.
    """
    if plan.rule.name not in _CALLS:
        return None
    geometry, faults = plan.geometry, audit(plan)
    seq_lens, call = _source(geometry.seq_lens), rllib_call(plan)
    head = _HEAD.format(
        imports="import base64\nimport zlib\n\n" if "zlib" in seq_lens + call else "",
        version=plan.version,
        prediction=_PREDICTIONS[faults.outcome].format(error=plan.error),
        seq_lens=seq_lens,
        rows=pprint.pformat(_structure(geometry), width=92, compact=True, sort_dicts=False),
        padded=_padded_columns(geometry),
    )
    parts = [head, _batch(plan), "\n", _WATCHDOG * (plan.status == "hang"), call]
    # Burn-in filler counts in `len()`, so there a slice is known by the step that it ends on.
    differs = (
        "ends[index] not in steps[-1:]" if plan.cuts.reaches_back else "len(steps) != len(part)"
    )
    parts.append(_TAIL.format(disagree=f"{differs} or " if geometry.sequences else ""))
    if faults.outcome == "lossy":
        parts.append(_LOSSES.format(steps=faults.steps, epochs=plan.arguments.get("num_epochs", 1)))
    return "".join(parts)


def rllib_call(plan: Plan) -> str:
    """Return the source that makes RLlib cut `batch` into `slices` by the plan's rule."""
    geometry, arguments, by_sequence = plan.geometry, plan.arguments, plan.by_sequence
    fields = {name: _source(value) for name, value in arguments.items()}
    units = (by_sequence and geometry.sequences) or geometry.count
    stand_ins = {
        "windows": f"((a, a + {plan.size}) for a in range(0, {units}, {plan.size}))",
        "episode_lens": "[len(batch)]",
        "pad_to": "0",
        "first_rows": str(next(iter(geometry.groups), 0)),
    }
    fields |= {name: code for name, code in stand_ins.items() if arguments.get(name) is None}
    return _BY_SEQUENCE * by_sequence + _CALLS[plan.rule.name].format(**fields)


def _batch(plan: Plan) -> str:
    geometry, lines = plan.geometry, []
    if geometry.state_rows is not None:
        key = "state_in" if geometry.layout == "BT" else "state_in_0"
        lines.append(f'data["{key}"] = np.zeros({geometry.state_rows:d})')
    claims = f"_zero_padded={geometry.zero_padded}, _max_seq_len={geometry.max_seq_len}"
    if geometry.sequences and plan.rule.name == "rllib.legacy_timeslices":
        claims += ", _seq_lens=np.array(seq_lens), _dont_check_lens=True"
    elif geometry.sequences:
        lines.append('data["seq_lens"] = np.array(seq_lens)')
    return "\n".join([*lines, f"batch = SampleBatch(data, {claims})\n"])


def _structure(geometry: Geometry) -> dict[str, Any]:
    """Each column's length; for a nested column, a tuple of its members' lengths."""
    members: dict[str, dict[str, list[int]]] = {}
    structure: dict[str, Any] = {}
    for path, length in geometry.rows.items():
        name, *inner = path.split("/")
        if not geometry.is_nested(path):
            structure[path] = length
        elif not inner:
            structure[path] = (length, length)
        else:
            members.setdefault(name, {}).setdefault(inner[0], []).append(length)
            structure[name] = None  # Keeps the column's place.
    for name, leaves in members.items():
        structure[name] = tuple(tuple(own) if own[1:] else own[0] for own in leaves.values())
    return structure


def _padded_columns(geometry: Geometry) -> str:
    """The lines that rebuild the columns which really are padded."""
    if not geometry.sequences:
        return ""
    if geometry.layout == "BT":
        widths = dict.fromkeys(geometry.groups, geometry.longest)
        return _PADDED.format(widths=widths, sequences="length", flatten="")
    widths = {
        length: width
        for length in geometry.groups
        if (width := geometry.width_of(length)) and width * geometry.sequences == length
    }
    if not widths:
        return ""
    return _PADDED.format(widths=widths, sequences="len(seq_lens)", flatten=".ravel()")


def _source(value: Ints | int | None) -> str:
    """Write a number or an array of numbers as a short Python expression."""
    if not isinstance(value, np.ndarray):
        return repr(value)
    if value.size <= MAX_LITERAL:
        return _wrapped(repr(value.tolist()))
    starts = np.flatnonzero(np.diff(value.ravel(), prepend=-1))
    if value.ndim == 1 and len(starts) <= MAX_LITERAL // 2:
        repeats = np.diff(starts, append=len(value))
        return _wrapped(f"np.repeat({value[starts].tolist()}, {repeats.tolist()})")
    dtype = np.min_scalar_type(-int(np.abs(value).max()) - 1)
    packed = base64.b64encode(zlib.compress(value.astype(dtype).tobytes())).decode()
    lines = "".join(f'    "{packed[at : at + 92]}"\n' for at in range(0, len(packed), 92))
    unpack = f"zlib.decompress(base64.b64decode(\n{lines}))"
    return f'np.frombuffer({unpack}, "{dtype.str}").astype(int).reshape{value.shape}'


def _wrapped(source: str) -> str:
    return textwrap.fill(source, 88, subsequent_indent="    ")
