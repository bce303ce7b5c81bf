"""Measuring the trends of one file, for its run to keep."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from batchviz.model import DEFAULT_POLICY, Batch
from batchviz.model.words import printable
from batchviz.probe.labels import Part
from batchviz.runs.episode_totals import Unfinished, episode_totals
from batchviz.runs.records import trainer_step
from batchviz.runs.trends import RESPONSE_TRENDS, SCALAR, TRENDS

# More scalars than a trainer logs, and more policies than one chart can tell apart.
_MOST_SCALARS, _MOST_POLICIES = 64, 8
# More processes than stream to one run at once.
_MOST_WRITERS = 64
_LONGEST_NAME = 80

Measures = dict[str, float]


class Measured(NamedTuple):
    """What one file adds to its run's trends.

    Attributes:
        step: The trainer's step, if it was recorded.
        lines: The measures of each policy; the only policy's name is empty. A file with several
            batches of a policy gives their mean.
        unfinished: The open episodes of each policy and writer, for measuring the next file.
    """

    step: int | None
    lines: dict[str, Measures]
    unfinished: dict[str, Unfinished]


def measure(batches: Sequence[Batch], unfinished: Mapping[str, Unfinished]) -> Measured:
    """Return the trends of one file's batches, given the episodes that earlier ones left open."""
    unfinished, step = dict(unfinished), None
    found: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for batch in batches:
        if not batch.steps or batch.context.get("part") == Part.STEPS:
            continue
        step, stream = trainer_step(batch), f"{_line_of(batch)} {batch.context.get('writer')}"
        trends = RESPONSE_TRENDS if batch.responses else TRENDS
        with np.errstate(all="ignore"):
            episodes, left_open = episode_totals(batch, step, unfinished.pop(stream, None))
            measures = {trend.key: trend.measure(batch, episodes) for trend in trends}
        if left_open:
            unfinished[stream] = left_open
        for key, value in (measures | _scalars(batch)).items():
            if value is not None:
                found[_line_of(batch)][key].append(float(value))
    lines = {
        line: {key: sum(values) / len(values) for key, values in measured.items()}
        for line, measured in islice(found.items(), _MOST_POLICIES)
    }
    return Measured(step, lines, dict(list(unfinished.items())[-_MOST_WRITERS:]))


def _line_of(batch: Batch) -> str:
    """Return the name of the batch's line in a chart: its policy, and its part if it is one."""
    words = [] if batch.policy == DEFAULT_POLICY else [batch.policy]
    if (part := str(batch.context.get("part", "batch"))) != "batch":
        words.append(part)
    return printable(" ".join(words))[:_LONGEST_NAME]


def _scalars(batch: Batch) -> Measures:
    """Return the numbers that were recorded with the batch, by their keys."""
    scalars = batch.context.get("scalars")
    if not isinstance(scalars, Mapping):
        return {}
    return {
        SCALAR + printable(name)[:_LONGEST_NAME]: float(value)
        for name, value in islice(scalars.items(), _MOST_SCALARS)
        if _is_number(value)
    }


def _is_number(value: object) -> bool:
    """Return whether a value is an integer or a float that NumPy can hold. A flag is not."""
    return np.isscalar(value) and np.asarray(value).dtype.kind in "iuf"
