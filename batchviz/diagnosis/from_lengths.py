"""A batch made of nothing but typed sequence lengths."""

import re
from dataclasses import replace

import numpy as np

from batchviz.diagnosis.diagnosing import diagnose
from batchviz.diagnosis.diagnosis import Diagnosis
from batchviz.diagnosis.result import Result
from batchviz.model import SettingsError, Tree, Withheld
from batchviz.model.words import code
from batchviz.planning import rule_name
from batchviz.settings import Settings
from batchviz.slicing import RULES

MOST_STEPS = 20_000_000  # A few typed characters must not take more than a second or so.
# What is pasted along with the numbers: `array(`, `, dtype=int64` and brackets.
_WRAPPING = re.compile(r"^\s*\w+\(|,\s*dtype=.*|[\[\]()]")
# A length such as `20` or `20.0`, and how often it repeats, as in `20x100`.
_LENGTH = re.compile(r"(\d{1,9})(?:\.0*)?(?:[x×*](\d{1,9}))?")


def diagnose_lengths(text: str, settings: Settings) -> Diagnosis:
    """The diagnosis of typed lengths. They have no values, so no check of values has a say."""
    batch = typed_batch(text, rule_name(settings, "fixed"))
    diagnosis = diagnose(batch, settings, "Typed seq_lens")
    return replace(diagnosis, results=tuple(map(_without_value_checks, diagnosis.results)))


def _without_value_checks(result: Result) -> Result:
    kept = {name: each for name, each in result.checks.items() if not each.check.reads_values}
    return replace(result, checks=kept)


def typed_batch(text: str, rule: str | None = None) -> Tree:
    """The healthy recurrent batch with these lengths: `2,2,2`, `[20 20 7]` or `20x100, 7`.

    It is (B, T) for a rule that only Learners use, and otherwise flat. For a rule that does not
    know `seq_lens`, the lengths are those of episodes, in a rollout with no states.
    """
    lengths, repeats = [], []
    numbers = re.sub(r"\s*([x×*])\s*", r"\1", _WRAPPING.sub("", text))
    for word in re.split(r"[,;\s]+", numbers.strip(" ,;\n")):
        if not (match := _LENGTH.fullmatch(word)):
            raise SettingsError(
                f"{code(word)} is not a length. Write lengths as in 20,20,7 or 20x100,7."
            )
        lengths.append(int(match[1]))
        repeats.append(int(match[2] or 1))
    steps = sum(length * repeat for length, repeat in zip(lengths, repeats, strict=True))
    if max(steps, sum(repeats)) > MOST_STEPS:
        raise SettingsError(f"Typed lengths may add up to {MOST_STEPS:,} steps at most.")
    if rule and not RULES[rule].reads_seq_lens:
        dones = np.zeros(steps, bool)
        ends = np.cumsum(np.repeat(lengths, repeats))
        dones[ends[ends > 0] - 1] = True
        return {"obs": Withheld((steps,), np.dtype(np.float32)), "dones": dones}
    shape = (sum(repeats), max(lengths), 1) if rule and RULES[rule].has_time_axis else (steps,)
    return {
        "obs": Withheld(shape, np.dtype(np.float32)),
        "seq_lens": np.repeat(lengths, repeats),
        "state_in_0": Withheld((sum(repeats),), np.dtype(np.float32)),
    }
